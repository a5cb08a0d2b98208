"""The usual ways to get pointer-generator batches, each as fast as its design allows.

All read the same TFRecord files and give the same keys. To be fair to them, they get records that are known
to be sound and not empty, and the Python ones skip TFRecord's checksums.
"""

import queue
import random
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

PAD, UNK, START, STOP = range(4)
SORTED_TOGETHER = 1024

Example = tuple[list[int], list[int], list[int], list[int], int]  # plain, extended, input, target, unknown
Batch = dict[str, Any]


@dataclass(frozen=True)
class Job:
    files: list[Path]
    ids: dict[bytes, int]  # Of words alone; the special tokens come before them.
    batch_size: int
    max_enc_steps: int
    max_dec_steps: int

    @property
    def vocab_size(self) -> int:
        return len(self.ids) + 4


def python_loop(job: Job, epochs: int) -> Iterator[Batch]:
    """One thread and no queues: read, encode, sort a window, pad."""
    for _ in range(epochs):
        yield from _batches(job, map(_encoder(job), _payloads(job)))


def threaded_queues(job: Job, epochs: int) -> Iterator[Batch]:
    """The classic design: threads fill a queue of examples, from which others fill a queue of batches.

    It has one thread for each stage, since more would only contend for the interpreter.
    """
    examples: queue.Queue[Example | None] = queue.Queue(2 * SORTED_TOGETHER)
    batches: queue.Queue[Batch | None] = queue.Queue(100)

    def fill(out: queue.Queue[Any], items: Iterator[Any]) -> None:
        for item in items:
            out.put(item)
        out.put(None)

    payloads = (payload for _ in range(epochs) for payload in _payloads(job))
    stages = [(examples, map(_encoder(job), payloads)), (batches, _batches(job, iter(examples.get, None)))]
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


def _payloads(job: Job) -> Iterator[bytes]:
    for path in random.sample(job.files, len(job.files)):
        with path.open("rb", buffering=2**20) as file:
            while header := file.read(12):
                yield file.read(int.from_bytes(header[:8], "little"))
                file.read(4)


def _encoder(job: Job) -> Callable[[bytes], Example]:
    parse, get, size = tf.train.Example.FromString, job.ids.get, job.vocab_size
    max_enc, max_dec = job.max_enc_steps, job.max_dec_steps

    def encode(payload: bytes) -> Example:
        feature = parse(payload).features.feature
        article = feature["article"].bytes_list.value[0].split(None, max_enc)[:max_enc]
        abstract = feature["abstract"].bytes_list.value[0].replace(b"<s>", b" ").replace(b"</s>", b" ")
        words = abstract.split(None, max_dec)[:max_dec]
        plain, abstract_plain = list(map(get, article, repeat(UNK))), list(map(get, words, repeat(UNK)))
        extended, unknown, at = plain.copy(), dict[bytes, int](), -1
        for _ in range(plain.count(UNK)):  # Unknown words are few, and `index` finds them at C speed.
            at = plain.index(UNK, at + 1)
            extended[at] = unknown.setdefault(article[at], size + len(unknown))
        target = list(map(unknown.get, words, abstract_plain))
        return plain, extended, [START, *abstract_plain], [*target, STOP], len(unknown)

    return encode


def _batches(job: Job, examples: Iterator[Example]) -> Iterator[Batch]:
    while window := list(islice(examples, SORTED_TOGETHER)):
        window.sort(key=lambda example: len(example[0]))
        starts = range(0, len(window), job.batch_size)
        for start in random.sample(starts, len(starts)):
            yield _padded(window[start : start + job.batch_size])


def _padded(examples: list[Example]) -> Batch:
    plain, extended, inputs, targets, unknown = zip(*examples, strict=True)
    batch: Batch = {
        "art_oov_counts": np.array(unknown, np.int32),
        "example_mask": np.ones(len(plain), np.float32),
    }
    sides = {
        "enc": {"enc_batch": plain, "enc_batch_extend_vocab": extended},
        "dec": {"dec_batch": inputs, "target_batch": targets},
    }
    for side, columns in sides.items():
        lengths = np.array([len(row) for row in columns[f"{side}_batch"]], np.int32)
        longest = lengths.max()
        batch[f"{side}_lens"] = lengths
        batch[f"{side}_padding_mask"] = (np.arange(longest) < lengths[:, None]).astype(np.float32)
        for key, rows in columns.items():
            batch[key] = padded = np.full((len(rows), longest), PAD, np.int32)
            for index, row in enumerate(rows):
                padded[index, : len(row)] = row
    return batch
