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

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> "ShardTensors":
        """With a [files] axis. If one is no TFRecord, reading it as plain will say so."""
        texts = [(shard.path, shard.compression or "") for shard in shards]
        numbers = [(shard.size, shard.head_digest, shard.gzip_size, shard.promised) for shard in shards]
        return cls(*tf.unstack(texts, axis=1), *tf.unstack(np.array(numbers, np.int64), axis=1))


class Examples(NamedTuple):
    """Some serialised records of a split."""

    payloads: tf.Tensor  # [n]
    places: tf.Tensor  # [n, 3]: its row in the split, its number in the file (0 if unknown), and its byte
    is_whole: tf.Tensor  # If not, there are none, and the rest of the split is damaged or changed.
    rows_before: tf.Tensor
    bad: tf.Tensor  # The damaged records that were left out.


def read_split(path: tf.Tensor, byte: tf.Tensor, count: tf.Tensor) -> Examples:
    """The records that `locate` has found."""
    records = records_from(path[None], byte[None], _BUFFER_BYTES).take(tf.maximum(count, 0))
    payloads = _first_or(records.batch(tf.maximum(count, 1)), tf.zeros([0], tf.string))
    return _examples(payloads, tf.zeros_like(count), byte, tf.size(payloads, tf.int64) == count, byte == 0)


def read_file(shard: ShardTensors, turn: tf.Tensor) -> tf.data.Dataset:
    """`Examples`, `turn` at a time, and last none, which say whether the file was whole."""
    is_same, nothing = _starts_as_before(shard), tf.zeros([0], tf.string)

    def check(
        before: tuple[tf.Tensor, tf.Tensor], marked: tuple[tf.Tensor, tf.Tensor]
    ) -> tuple[tuple[tf.Tensor, tf.Tensor], Examples]:
        (rows, read), (payloads, mark) = before, marked
        # TensorFlow takes some cuts for the end of a file.
        has_all = tf.where(shard.compression == "", read == shard.size, shard.gzip_size <= read)
        has_all &= (shard.promised < 0) | (shard.promised == rows)
        is_whole = is_same & ((mark == _READ) | ((mark == _END) & has_all))
        after = rows + tf.size(payloads, tf.int64), read + tf.reduce_sum(framed_sizes(payloads))
        return after, _examples(payloads, rows, read, is_whole, True)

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


def _examples(
    payloads: tf.Tensor, row: tf.Tensor, byte: tf.Tensor, is_whole: tf.Tensor, is_numbered: tf.Tensor | bool
) -> Examples:
    rows = row + tf.range(tf.size(payloads, tf.int64))
    numbers = (rows + 1) * tf.cast(is_numbered, tf.int64)
    places = tf.stack([rows, numbers, byte + tf.cumsum(framed_sizes(payloads), exclusive=True)], 1)
    return Examples(payloads, places, is_whole, row, tf.zeros_like(row))


def _starts_as_before(shard: ShardTensors) -> tf.Tensor:
    """Reading fails too if the file has another size."""
    length = tf.minimum(shard.size, HEAD_BYTES)
    head = tf.data.FixedLengthRecordDataset(shard.path, length, 0, shard.size - length, length)
    return digest_of(_first_or(head, "")) == shard.head_digest


def _first_or(dataset: tf.data.Dataset, otherwise: tf.Tensor | str) -> tf.Tensor:
    """The first element, or `otherwise` if there is none or reading it fails."""
    once = tf.data.Dataset.zip(tf.data.Dataset.range(1), dataset).ignore_errors()
    nothing = tf.data.Dataset.from_tensors((tf.zeros([], tf.int64), otherwise))
    return once.concatenate(nothing).take(1).get_single_element()[1]
