"""Reading TFRecord in the graph: a split of a plain file, or any file from its start. A fault is no error.

TensorFlow's errors name no file, and tf.data can only drop them. So what was read says whether it is whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.data.example_files import records_from
from tfpipe.data.shard_files import HEAD_BYTES, Shard, digest_of
from tfpipe.files.tfrecord import FRAMING_BYTES

_BUFFER_BYTES = 2**16
_READ, _ERROR, _END = range(3)


class ShardTensors(NamedTuple):
    """What the listing found of a file, as `Shard` describes it."""

    path: tf.Tensor
    compression: tf.Tensor
    size: tf.Tensor
    head_digest: tf.Tensor
    gzip_size: tf.Tensor
    promised: tf.Tensor
    can_be_cut: tf.Tensor  # 1 or 0

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> "ShardTensors":
        """With a [files] axis. If one is no TFRecord, reading it as plain will say so."""
        texts = [(shard.path, shard.compression or "") for shard in shards]
        numbers = [(it.size, it.head_digest, it.gzip_size, it.promised, it.can_be_cut) for it in shards]
        return cls(*tf.unstack(texts, axis=1), *tf.unstack(np.array(numbers, np.int64), axis=1))


class Places(NamedTuple):
    """Where n records lie. Each member is [n]."""

    card: tf.Tensor  # Which of the splits that were read together.
    row: tf.Tensor  # In that split.
    number: tf.Tensor  # In the file, from 1. It is 0 if unknown.
    byte: tf.Tensor


class Examples(NamedTuple):
    """The serialised records of some splits, or a turn of one."""

    payloads: tf.Tensor  # [n]
    places: Places
    is_whole: tf.Tensor  # If not, there are none, and something from here on is damaged or changed.
    rows_before: tf.Tensor
    bad: tf.Tensor  # The damaged records that were left out.


def read_splits(paths: tf.Tensor, starts: tf.Tensor, counts: tf.Tensor) -> tf.data.Dataset:
    """One `Examples`, with the records that `locate` has found."""
    is_located, counts = tf.reduce_all(counts >= 0), tf.maximum(counts, 0)
    total = tf.reduce_sum(counts)

    def examples(_: tf.Tensor, payloads: tf.Tensor) -> Examples:
        is_whole = is_located & (tf.size(payloads, tf.int64) == total)
        at = tf.range(tf.where(is_whole, total, 0))
        cards = tf.searchsorted(tf.cumsum(counts), at, side="right", out_type=tf.int64)
        first, start = tf.gather(tf.cumsum(counts, exclusive=True), cards), tf.gather(starts, cards)
        payloads = payloads[: tf.size(at)]
        before = tf.cumsum(framed_sizes(payloads), exclusive=True)
        numbers = tf.where(start == 0, at - first + 1, 0)
        places = Places(cards, at - first, numbers, start + before - tf.gather(before, first))
        return Examples(payloads, places, is_whole, tf.zeros_like(total), tf.zeros_like(total))

    records = tf.data.Dataset.from_tensor_slices((paths[:, None], starts[:, None], counts)).flat_map(
        lambda path, start, count: records_from(path, start, _BUFFER_BYTES).take(count)
    )
    return _first_or(records.batch(tf.maximum(total, 1)), tf.zeros([0], tf.string)).map(examples)


def read_file(shard: ShardTensors, is_same: tf.Tensor, turn: tf.Tensor) -> tf.data.Dataset:
    """`Examples`, `turn` at a time, and last none, which say whether the file was whole."""
    nothing = tf.zeros([0], tf.string)

    def check(
        before: tuple[tf.Tensor, tf.Tensor], marked: tuple[tf.Tensor, tf.Tensor]
    ) -> tuple[tuple[tf.Tensor, tf.Tensor], Examples]:
        (rows, read), (payloads, mark) = before, marked
        # TensorFlow takes some cuts for the end of a file.
        has_all = tf.where(shard.compression == "", read == shard.size, shard.gzip_size <= read)
        has_all &= (shard.promised < 0) | (shard.promised == rows)
        is_whole = is_same & ((mark == _READ) | ((mark == _END) & has_all))
        at, sizes = rows + tf.range(tf.size(payloads, tf.int64)), framed_sizes(payloads)
        places = Places(tf.zeros_like(at), at, at + 1, read + tf.cumsum(sizes, exclusive=True))
        after = rows + tf.size(at, tf.int64), read + tf.reduce_sum(sizes)
        return after, Examples(payloads, places, is_whole, rows, tf.zeros_like(rows))

    batches = tf.data.TFRecordDataset(shard.path, shard.compression, _BUFFER_BYTES).batch(turn)
    batches = tf.data.Dataset.zip(batches, tf.data.Dataset.from_tensors(_READ).repeat())
    errors, end = (tf.data.Dataset.from_tensors((nothing, mark)) for mark in (_ERROR, _END))
    # Batches take turns with marks, and every other element is used: after a drop, that is a mark.
    turns = tf.data.Dataset.choose_from_datasets(
        [batches, errors.repeat()], tf.data.Dataset.range(2).repeat()
    )
    return turns.ignore_errors().shard(2, 0).concatenate(end).scan((np.int64(0), np.int64(0)), check)


def framed_sizes(payloads: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(payloads), tf.int64) + FRAMING_BYTES


def starts_as_before(shard: ShardTensors) -> tf.Tensor:
    """Reading fails too if the file has another size."""
    length = tf.minimum(shard.size, HEAD_BYTES)
    head = tf.data.FixedLengthRecordDataset(shard.path, length, 0, shard.size - length, length)
    return digest_of(_first_or(head, "").get_single_element()[1]) == shard.head_digest


def _first_or(dataset: tf.data.Dataset, otherwise: tf.Tensor | str) -> tf.data.Dataset:
    """One pair: 0 and the first element, or `otherwise` if there is none or reading it fails."""
    once = tf.data.Dataset.zip(tf.data.Dataset.range(1), dataset).ignore_errors()
    nothing = tf.data.Dataset.from_tensors((tf.zeros([], tf.int64), otherwise))
    return once.concatenate(nothing).take(1)
