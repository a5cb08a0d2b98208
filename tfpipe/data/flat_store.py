"""A flat file of records, each a few strings of bytes, which the graph maps and reads by number.

The file is an array of blocks: 30 little-endian int32s, and a 64-bit checksum, which every read compares.
That is their FarmHash, XOR the block's number, XOR a salt, so a block from elsewhere fails too.

The first block is zeros. Each part of a record starts a block and ends in zeros, so gathering blocks pads it
too. The last blocks are the index, with a row for each record: its first block, and its parts' sizes.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.core.cache import DELETE_IT, cached_with_findings
from tfpipe.core.errors import DataError
from tfpipe.data.alarms import Alarm

Sizes = npt.NDArray[np.int64]  # [records, parts], in bytes

_INTS, _BLOCK_INTS = 30, 32
_BYTES, _BLOCK_BYTES = 4 * _INTS, 4 * _BLOCK_INTS
_INDEX_BYTES_AT_ONCE = 2**13 * _BYTES
_HALF = 2**31  # The number of a block takes two int32s.


def to_blocks(records: Sequence[Sequence[bytes]]) -> tuple[bytes, Sizes]:
    """Some records as they are stored, and their sizes, for `store_content`."""
    padded = [piece for record in records for part in record for piece in (part, bytes(-len(part) % _BYTES))]
    return _with_checksums(b"".join(padded)), np.array([list(map(len, record)) for record in records])


def store_content(pieces: Iterable[tuple[bytes, Sizes]], salt: int = 0) -> Iterator[bytes]:
    """The whole file, from the results of `to_blocks`."""
    start = 0
    for content in _unsalted_content(pieces):
        blocks = np.frombuffer(content, "<i8").reshape(-1, _BLOCK_BYTES // 8).copy()
        blocks[:, -1] ^= np.arange(start, start := start + len(blocks)) ^ salt
        yield blocks.tobytes()


def _unsalted_content(pieces: Iterable[tuple[bytes, Sizes]]) -> Iterator[bytes]:
    yield _with_checksums(bytes(_BYTES))
    index, start = bytearray(), 1
    for blocks, sizes in pieces:
        yield blocks
        counts = _blocks_for(sizes).sum(1)
        starts = start + np.cumsum(counts) - counts
        rows = np.column_stack([*np.divmod(starts, _HALF), sizes]).astype("<i4")
        index += np.pad(rows, [(0, 0), (0, _row_ints(sizes.shape[1]) - rows.shape[1])]).tobytes()
        start += counts.sum()
    index += bytes(-len(index) % _BYTES)
    for at in range(0, len(index), _INDEX_BYTES_AT_ONCE):
        yield _with_checksums(bytes(index[at : at + _INDEX_BYTES_AT_ONCE]))


class Places(NamedTuple):
    """Where one part of n records lies."""

    starts: tf.Tensor  # [n] int64, in blocks
    sizes: tf.Tensor  # [n] int64, in bytes

    def lengths(self, limit: int) -> tf.Tensor:
        """[n] int32: how many int32s each has, up to `limit`."""
        return tf.cast(tf.minimum(self.sizes // 4, limit), tf.int32)


class FlatStore:
    """A file of `store_content`, with so many `records` of so many `parts` each. Opening it reads nothing.

    Damage rings `alarm`, and `fix` says what to do about it.
    """

    def __init__(self, path: Path, records: int, parts: int, fix: str, salt: int = 0) -> None:
        self._path, self._records, self._parts, self._fix = path, records, parts, fix
        self._rows_in_a_block = _INTS // _row_ints(parts)
        blocks = path.stat().st_size // _BLOCK_BYTES
        self._index_start = blocks - -(-records // self._rows_in_a_block)
        self._gather = mapped_rows(path, tf.int32, [blocks, _BLOCK_INTS])
        self._salt, self.alarm = salt, Alarm(self._damage)

    @classmethod
    def cached(
        cls,
        recipe: object,
        pieces: Iterable[tuple[bytes, Sizes]],
        parts: int,
        findings: Callable[[], dict[str, Any]] = dict,
    ) -> tuple[Self, dict[str, Any]]:
        """Opens the store of `pieces` in the cache, and returns what `findings` gave once it was made.

        The `repr` of `recipe` says all that decides them. They are not read if it has been made before.
        """
        counts = []

        def counting() -> Iterator[tuple[bytes, Sizes]]:
            for blocks, sizes in pieces:
                counts.append(len(sizes))
                yield blocks, sizes

        path, found = cached_with_findings(
            ("flat store", recipe),
            lambda: store_content(counting()),
            lambda: findings() | {"rows": sum(counts)},
            checks_itself=True,
        )
        return cls(path, found["rows"], parts, DELETE_IT), found

    def __len__(self) -> int:
        return self._records

    def locate(self, numbers: tf.Tensor) -> list[Places]:
        """Each part of the records with these [n] int64 numbers."""
        per_block = self._rows_in_a_block
        distinct, which = tf.unique(numbers // per_block, tf.int64)
        (blocks,) = self._read(self._index_start + distinct)
        rows = tf.reshape(blocks, [-1, _row_ints(self._parts)])
        rows = tf.gather(rows, which * per_block + numbers % per_block)
        high, low, *sizes = tf.unstack(tf.cast(rows, tf.int64), axis=1)[: 2 + self._parts]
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
                tf.where(steps * _INTS < each[:, None], part.starts[:, None] + tf.cast(steps, tf.int64), 0)
            )
        return [
            tf.reshape(ints, tf.shape(blocks) * [1, _INTS])[:, :most]
            for ints, blocks, most in zip(self._read(*numbers), numbers, longest, strict=True)
        ]

    def strings(self, places: Places) -> tf.Tensor:
        """[n]: each part whole."""
        blocks = tf.ragged.range(places.starts, places.starts + _blocks_for(places.sizes))
        return as_strings(self._read(blocks.values)[0], blocks.row_starts() * _BYTES, places.sizes)

    def _read(self, *wanted: tf.Tensor) -> list[tf.Tensor]:
        """[blocks, 30] for each tensor of block numbers. They share one mapping, and so its page faults."""
        numbers = [tf.reshape(each, [-1]) for each in wanted]
        every = tf.concat(numbers, 0)
        gathered = tf.split(self._gather(every), tf.stack([*map(tf.size, numbers)]), num=len(numbers))
        ints = [blocks[:, :_INTS] for blocks in gathered]
        found = tf.concat([tf.bitcast(tf.fingerprint(each), tf.int64) for each in ints], 0)
        stored = tf.concat([tf.bitcast(blocks[:, _INTS:], tf.int64) for blocks in gathered], 0)
        is_damaged = tf.bitwise.bitwise_xor(found, stored) != tf.bitwise.bitwise_xor(every, self._salt)
        damaged = tf.gather_nd(every, tf.where(is_damaged))
        message = f"{self._path}: it is corrupt, or was replaced while in use. {self._fix}"
        with tf.control_dependencies(
            [self.alarm.unless(tf.size(damaged) == 0, message, tf.reduce_min(damaged))]
        ):
            return [*map(tf.identity, ints)]

    def _damage(self, block: int) -> DataError:
        cause = "it is corrupt here, or was replaced while in use (a checksum does not match)"
        return DataError(self._path, cause, self._fix, byte=block * _BLOCK_BYTES)


def _row_ints(parts: int) -> int:
    """The index's rows are padded, so that they fill its blocks."""
    return next(ints for ints in range(2 + parts, _INTS + 1) if _INTS % ints == 0)


def _blocks_for(sizes: tf.Tensor) -> tf.Tensor:
    return (sizes + _BYTES - 1) // _BYTES


def _with_checksums(content: bytes) -> bytes:
    blocks = np.frombuffer(content, np.uint8).reshape(-1, _BYTES)
    return np.concatenate([blocks, tf.fingerprint(blocks)], 1).tobytes()


def mapped_rows(path: Path, dtype: tf.DType, shape: list[int]) -> Callable[[tf.Tensor], tf.Tensor]:
    """`tf.gather` on a file that holds an array. It is mapped anew each time, so its pages do not pile up."""
    name = os.fsencode(path.resolve())

    def gather(numbers: tf.Tensor) -> tf.Tensor:
        mapped = tf.raw_ops.ImmutableConst(dtype=dtype, shape=shape, memory_region_name=name)
        # Constant folding would copy the whole file into memory. This attribute alone makes it pass over.
        mapped.op._set_attr("_scoped_allocator", tf.compat.v1.AttrValue(list={}))
        return tf.gather(mapped, numbers)

    return tf.function(gather, autograph=False).get_concrete_function(tf.TensorSpec([None], tf.int64))


def as_strings(values: tf.Tensor, starts: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """[n] stretches of a tensor's bytes, given as [n] and [n] int64."""
    # The one way from bytes to a string: a serialised tensor is a short header, and then its content.
    content = tf.io.serialize_tensor(values)
    header = tf.cast(tf.strings.length(content) - tf.size(values) * values.dtype.size, tf.int64)
    return tf.strings.substr(content, header + starts, sizes)
