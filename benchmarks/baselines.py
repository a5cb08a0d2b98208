"""The usual ways to get pointer-generator batches, each as fast as its design allows.

All read the same TFRecord files and give the same keys. To be fair to them, they get records that are known
to be sound and not empty, and the Python ones skip TFRecord's checksums.
"""

import queue
import random
import threading
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from benchmarks import tight
from benchmarks.tight import SORTED_TOGETHER, Batch, Example, Job

_QUEUED = 1600  # Examples: the classic 100 batches of 16. More could outlast a timed stretch.


def python_loop(job: Job, epochs: int) -> Iterator[Batch]:
    """One thread and no queues: read, encode, sort a window, pad."""
    for _ in range(epochs):
        yield from tight.batches(map(_encoder(job), _payloads(job)), job.batch_size)


def threaded_queues(job: Job, epochs: int) -> Iterator[Batch]:
    """The classic design: threads fill a queue of examples, from which others fill a queue of batches.

    It has one thread for each stage, since more would only contend for the interpreter.
    """
    examples: queue.Queue[Example | None] = queue.Queue(2 * SORTED_TOGETHER)
    batches: queue.Queue[Batch | None] = queue.Queue(-(-_QUEUED // job.batch_size))

    def fill(out: queue.Queue[Any], items: Iterator[Any]) -> None:
        for item in items:
            out.put(item)
        out.put(None)

    payloads = (payload for _ in range(epochs) for payload in _payloads(job))
    stages = [
        (examples, map(_encoder(job), payloads)),
        (batches, tight.batches(iter(examples.get, None), job.batch_size)),
    ]
    for stage in stages:
        threading.Thread(target=fill, args=stage, daemon=True).start()
    return iter(batches.get, None)


def from_generator(job: Job, epochs: int) -> tf.data.Dataset:
    """The Python loop's whole batches, which costs far less than handing over each example."""
    sample = next(python_loop(job, 1))
    signature = {key: tf.TensorSpec([None] * value.ndim, value.dtype) for key, value in sample.items()}
    batches = tf.data.Dataset.from_generator(lambda: python_loop(job, epochs), output_signature=signature)
    return batches.prefetch(tf.data.AUTOTUNE)


def read_and_parse(job: Job, epochs: int) -> tf.data.Dataset:
    """The ceiling for text: it encodes nothing, and does not shuffle."""
    features = dict.fromkeys(["article", "abstract"], tf.io.FixedLenFeature([], tf.string))
    payloads = tf.data.TFRecordDataset(list(map(str, job.files))).repeat(epochs).batch(job.batch_size)
    return payloads.map(lambda batch: tf.io.parse_example(batch, features), tf.data.AUTOTUNE).prefetch(
        tf.data.AUTOTUNE
    )


def hand_over(job: Job, epochs: int) -> tf.data.Dataset:
    """The ceiling for any tf.data pipeline that Python pulls from: one finished batch, again and again."""
    return tf.data.Dataset.from_tensors(next(python_loop(job, 1))).repeat()


def _payloads(job: Job) -> Iterator[bytes]:
    for path in random.sample(job.files, len(job.files)):
        with path.open("rb", buffering=2**20) as file:
            while header := file.read(12):
                yield file.read(int.from_bytes(header[:8], "little"))
                file.read(4)


def _encoder(job: Job) -> Callable[[bytes], Example]:
    parse = tf.train.Example.FromString

    def encode(payload: bytes) -> Example:
        feature = parse(payload).features.feature
        return job.encode(feature["article"].bytes_list.value[0], feature["abstract"].bytes_list.value[0])

    return encode
