"""Reading TFRecord in the graph: a split of a plain file, or any file from its start. A fault is no error.

TensorFlow's errors name no file, and tf.data can only drop them. So what was read says whether it is whole.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import google_crc32c
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.core.limits import MAX_RECORD_BYTES
from tfpipe.data.example_files import records_from
from tfpipe.data.shard_files import HEAD_BYTES, Shard, digest_of
from tfpipe.files.tfrecord import CHECKSUM_MASK, FRAMING_BYTES, HEADER_BYTES

_MARGIN_BYTES = 2**16  # Before a split, to see the record that reaches into it.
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


def read_split(shard: ShardTensors, start: tf.Tensor, end: tf.Tensor) -> Examples:
    """The records whose headers start in this stretch. Their lengths are checked before any is read."""
    origin, stop = tf.maximum(start - _MARGIN_BYTES, 0), tf.minimum(end + HEADER_BYTES - 1, shard.size)
    block = _bytes(shard, origin, stop - origin)
    starts, ends = (origin + places for places in _outer_records(block))
    first = tf.math.count_nonzero(starts < start)
    linked = tf.maximum(first - 1, 0)

    # Each record must end where the next starts, also in the next split, or some would be lost in silence.
    last = tf.reduce_max(tf.pad(ends, [[0, 1]]))
    is_followed = (last == shard.size) | (_lengths(_bytes(shard, last, HEADER_BYTES)[None])[0] >= 0)
    is_chain = tf.reduce_all(ends[linked:-1] == starts[linked + 1 :]) & (last >= end) & is_followed
    is_fine = (
        (is_chain | (tf.size(starts) == 0))  # It may lie inside one long record.
        & ((start > 0) | tf.reduce_any(starts == 0))
        & tf.reduce_all(ends[first:] - starts[first:] <= MAX_RECORD_BYTES + FRAMING_BYTES)
        & (tf.cast(tf.strings.length(block), tf.int64) == stop - origin)
        & _starts_as_before(shard)
    )
    count = tf.where(is_fine, tf.size(starts, tf.int64) - first, 0)
    byte = tf.pad(starts, [[0, 1]])[first]
    records = records_from(shard.path[None], byte[None], _BUFFER_BYTES).take(count)
    payloads = _first_or(records.batch(tf.maximum(count, 1)), tf.zeros([0], tf.string))
    is_whole = is_fine & (tf.size(payloads, tf.int64) == count)
    return _examples(payloads, tf.zeros_like(count), byte, is_whole, start == 0)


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


def _outer_records(block: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Where the records start and end whose headers are in these bytes, and not inside another of them."""
    size = tf.strings.length(block)
    # The upper half of a length is zero, so it holds two zero bytes at an even place.
    zeros = 2 * tf.where(tf.io.decode_raw(block, tf.int16, fixed_length=size // 2 * 2 + 2) == 0)
    places = tf.reshape(zeros - [5, 4], [-1])
    places = tf.gather(
        places, tf.where((places >= 0) & (places + HEADER_BYTES <= tf.cast(size, tf.int64)))[:, 0]
    )
    lengths = _lengths(tf.strings.substr(block, places, tf.zeros_like(places) + HEADER_BYTES))
    headers = tf.where(lengths >= 0)[:, 0]
    starts, ends = (tf.gather(values, headers) for values in (places, places + lengths + FRAMING_BYTES))
    rising = tf.reverse(tf.math.top_k(ends, tf.size(ends)).values, [0])
    outer = tf.where(tf.searchsorted(rising, starts, side="right") == tf.range(tf.size(starts)))[:, 0]
    return tf.gather(starts, outer), tf.gather(ends, outer)


def _lengths(headers: tf.Tensor) -> tf.Tensor:
    """[n] strings → the length that each gives, or -1 if it is no header."""
    words = tf.cast(tf.io.decode_raw(headers, tf.int32, fixed_length=HEADER_BYTES), tf.int64) % 2**32
    length, upper, stored = tf.unstack(words, 3, axis=1)
    terms = tf.gather(
        _checksum_terms(), length[:, None] // [1, 2**8, 2**16, 2**24] % 256 + [0, 256, 512, 768]
    )
    a, b, c, d = tf.unstack(terms, 4, axis=1)
    crc = tf.bitwise.bitwise_xor(tf.bitwise.bitwise_xor(a, b), tf.bitwise.bitwise_xor(c, d))
    masked = (crc // 2**15 + crc * 2**17 + CHECKSUM_MASK) % 2**32
    return tf.where((upper == 0) & (masked == stored), length, -1)


@cache
def _checksum_terms() -> npt.NDArray[np.int64]:
    """[4 · 256]. A CRC is linear, so that of a length is the XOR of a term for each of its bytes."""
    terms = np.array(
        [
            google_crc32c.value((byte << 8 * at).to_bytes(8, "little"))
            for at in range(4)
            for byte in range(256)
        ]
    )
    return np.concatenate([terms[:256], terms[256:] ^ terms[0]])


def _starts_as_before(shard: ShardTensors) -> tf.Tensor:
    return (
        digest_of(_bytes(shard, tf.zeros([], tf.int64), tf.minimum(shard.size, HEAD_BYTES)))
        == shard.head_digest
    )


def _bytes(shard: ShardTensors, start: tf.Tensor, length: tf.Tensor | int) -> tf.Tensor:
    """They are "" if they cannot be read, or if the file no longer has its size."""
    after = tf.maximum(shard.size - start - length, 0)
    return _first_or(tf.data.FixedLengthRecordDataset(shard.path, length, start, after, length), "")


def _first_or(dataset: tf.data.Dataset, otherwise: tf.Tensor | str) -> tf.Tensor:
    """The first element, or `otherwise` if there is none or reading it fails."""
    once = tf.data.Dataset.zip(tf.data.Dataset.range(1), dataset).ignore_errors()
    nothing = tf.data.Dataset.from_tensors((tf.zeros([], tf.int64), otherwise))
    return once.concatenate(nothing).take(1).get_single_element()[1]
