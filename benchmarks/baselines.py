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
from benchmarks.tight import SORTED_TOGETHER, START, STOP, UNK, Batch, Example, Job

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


def textbook_tf_data(job: Job, epochs: int) -> tf.data.Dataset:
    """A parallel map for each example, and then `bucket_by_sequence_length`."""
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(list(job.ids), list(job.ids.values()), value_dtype=tf.int32), UNK
    )
    features = dict.fromkeys(["article", "abstract"], tf.io.FixedLenFeature([], tf.string))

    def first_words(text: tf.Tensor, count: int) -> tf.Tensor:
        return tf.raw_ops.StringSplitV2(input=[text], sep="", maxsplit=count).values[:count]

    def encode(payload: tf.Tensor) -> Batch:
        record = tf.io.parse_single_example(payload, features)
        article = first_words(record["article"], job.max_enc_steps)
        abstract = first_words(tf.strings.regex_replace(record["abstract"], "</?s>", " "), job.max_dec_steps)
        plain, abstract_plain = table.lookup(article), table.lookup(abstract)
        at = tf.where(plain == UNK)
        unknown, ranks = tf.unique(tf.gather_nd(article, at))
        match = tf.cast(abstract[:, None] == unknown[None], tf.int32)
        copied = tf.reduce_sum(match * (job.vocab_size + tf.range(tf.size(unknown))), 1)
        target = tf.concat([tf.maximum(copied, abstract_plain), [STOP]], 0)
        return {
            "enc_batch": plain,
            "enc_batch_extend_vocab": tf.tensor_scatter_nd_update(plain, at, job.vocab_size + ranks),
            "dec_batch": tf.concat([[START], abstract_plain], 0),
            "target_batch": target,
            "enc_lens": tf.size(plain),
            "dec_lens": tf.size(target),
            "art_oov_counts": tf.size(unknown),
        }

    def add_masks(batch: Batch) -> Batch:
        return batch | {
            "enc_padding_mask": tf.sequence_mask(batch["enc_lens"], dtype=tf.float32),
            "dec_padding_mask": tf.sequence_mask(batch["dec_lens"], dtype=tf.float32),
            "example_mask": tf.ones_like(batch["enc_lens"], tf.float32),
        }

    boundaries = [job.max_enc_steps * eighth // 8 + 1 for eighth in range(1, 8)]
    return (
        tf.data.TFRecordDataset(list(map(str, job.files)))
        .shuffle(SORTED_TOGETHER)
        .repeat(epochs)
        .map(encode, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)
        .bucket_by_sequence_length(lambda example: example["enc_lens"], boundaries, [job.batch_size] * 8)
        .map(add_masks)
        .prefetch(tf.data.AUTOTUNE)
    )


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
