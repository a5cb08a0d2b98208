"""A flat file of records, each a few strings of bytes, which the graph maps and reads by number.

The file is an array of blocks: 30 little-endian int32s, and then their 64-bit FarmHash, which every read
checks. The first block is zeros. Each part of a record starts a block and ends in zeros, so gathering blocks
pads it too. The last blocks are the index, with a row for each record: its first block, and its parts' sizes.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.errors import DataError
from tfpipe.sources.alarms import Alarm
from tfpipe.sources.byte_ranges import as_strings, mapped_rows

Sizes = npt.NDArray[np.int64]  # [records, parts], in bytes

_WORDS, _BLOCK_WORDS = 30, 32
_BYTES, _BLOCK_BYTES = 4 * _WORDS, 4 * _BLOCK_WORDS
_HALF = 2**31  # The number of a block takes two int32s.


def to_blocks(records: Sequence[Sequence[bytes]]) -> tuple[bytes, Sizes]:
    """Some records as they are stored, and their sizes, for `store_content`."""
    padded = [piece for record in records for part in record for piece in (part, bytes(-len(part) % _BYTES))]
    return _with_checksums(b"".join(padded)), np.array([list(map(len, record)) for record in records])


def store_content(pieces: Iterable[tuple[bytes, Sizes]]) -> Iterator[bytes]:
    """The whole file, from the results of `to_blocks`."""
    yield _with_checksums(bytes(_BYTES))
    index, start = [], 1
    for blocks, sizes in pieces:
        yield blocks
        counts = _blocks_for(sizes).sum(1)
        starts = start + np.cumsum(counts) - counts
        index.append(np.column_stack([*np.divmod(starts, _HALF), sizes]).astype("<i4"))
        start += counts.sum()
    rows = np.concatenate(index)
    rows = np.pad(rows, [(0, -len(rows) % (_WORDS // rows.shape[1])), (0, 0)])
    yield _with_checksums(rows.tobytes())


class Places(NamedTuple):
    """Where one part of n records lies."""

    starts: tf.Tensor  # [n] int64, in blocks
    sizes: tf.Tensor  # [n] int64, in bytes

    def lengths(self, limit: int) -> tf.Tensor:
        """[n] int32: how many int32s each has, up to `limit`."""
        return tf.cast(tf.minimum(self.sizes // 4, limit), tf.int32)


class FlatStore:
    """Opening it reads nothing. `fix` says what to do about damage, and `alarm` rings for it."""

    def __init__(self, path: Path, records: int, parts: int, fix: str) -> None:
        self._path, self._records, self._row_words, self._fix = path, records, 2 + parts, fix
        self._rows_in_a_block, spare = divmod(_WORDS, self._row_words)
        assert not spare, "The index's rows must fill its blocks."
        blocks = path.stat().st_size // _BLOCK_BYTES
        self._index_start = blocks - -(-records // self._rows_in_a_block)
        self._gather = mapped_rows(path, tf.int32, [blocks, _BLOCK_WORDS])
        self.alarm = Alarm(self._damage)

    def __len__(self) -> int:
        return self._records

    def locate(self, numbers: tf.Tensor) -> list[Places]:
        """Each part of the records with these [n] int64 numbers."""
        per_block = self._rows_in_a_block
        (blocks,) = self._read(self._index_start + numbers // per_block)
        rows = tf.reshape(blocks, [-1, self._row_words])
        rows = tf.gather(rows, tf.range(tf.size(numbers, tf.int64)) * per_block + numbers % per_block)
        high, low, *sizes = tf.unstack(tf.cast(rows, tf.int64), axis=1)
        places = [Places(high * _HALF + low, sizes[0])]
        for size in sizes[1:]:
            places.append(Places(places[-1].starts + _blocks_for(places[-1].sizes), size))
        return places

    def padded(self, parts: Sequence[Places], lengths: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """The first `lengths` int32s of each part, as [n, longest] with zeros after the shorter ones."""
        longest = [tf.maximum(tf.reduce_max(each), 0) for each in lengths]  # That of no rows is negative.
        numbers = []  # For each part [n, blocks], in which block 0 is the padding.
        for part, each, most in zip(parts, lengths, longest, strict=True):
            steps = tf.range(_blocks_for(4 * most))
            numbers.append(
                tf.where(steps * _WORDS < each[:, None], part.starts[:, None] + tf.cast(steps, tf.int64), 0)
            )
        return [
            tf.reshape(words, tf.shape(blocks) * [1, _WORDS])[:, :most]
            for words, blocks, most in zip(self._read(*numbers), numbers, longest, strict=True)
        ]

    def strings(self, places: Places) -> tf.Tensor:
        """[n]: each part whole."""
        blocks = tf.ragged.range(places.starts, places.starts + _blocks_for(places.sizes))
        return as_strings(self._read(blocks.values)[0], blocks.row_starts() * _BYTES, places.sizes)

    def _read(self, *wanted: tf.Tensor) -> list[tf.Tensor]:
        """[blocks, 30] for each tensor of block numbers. They share one mapping, and so its page faults."""
        numbers = [tf.reshape(each, [-1]) for each in wanted]
        gathered = tf.split(
            self._gather(tf.concat(numbers, 0)), tf.stack([*map(tf.size, numbers)]), num=len(numbers)
        )
        words = [blocks[:, :_WORDS] for blocks in gathered]
        found = tf.concat([tf.bitcast(tf.fingerprint(each), tf.int64) for each in words], 0)
        stored = tf.concat([tf.bitcast(blocks[:, _WORDS:], tf.int64) for blocks in gathered], 0)
        damaged = tf.gather_nd(tf.concat(numbers, 0), tf.where(found != stored))
        message = f"{self._path}: it is corrupt (a checksum does not match). {self._fix}"
        with tf.control_dependencies(
            [self.alarm.unless(tf.size(damaged) == 0, message, tf.reduce_min(damaged))]
        ):
            return [*map(tf.identity, words)]

    def _damage(self, block: int) -> DataError:
        cause = f"the {_BLOCK_BYTES} bytes from here are corrupt (their checksum does not match)"
        return DataError(self._path, cause, self._fix, byte=block * _BLOCK_BYTES)


def _blocks_for(sizes: tf.Tensor) -> tf.Tensor:
    return (sizes + _BYTES - 1) // _BYTES


def _with_checksums(content: bytes) -> bytes:
    blocks = np.frombuffer(content, np.uint8).reshape(-1, _BYTES)
    return np.concatenate([blocks, tf.fingerprint(blocks)], 1).tobytes()
