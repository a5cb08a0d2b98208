"""Files of any format as a stream that is shuffled widely, shared among ranks, and resumed at once.

The splits of a hand (see deck.py) are read in pieces, in turns. Pieces are gathered into a pool, which is
permuted whole. A place is the hand's in the deck, the pieces before the pool, and the chunk within it.
"""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.progress import log
from tfpipe.data.alarms import Alarm
from tfpipe.data.deck import Card, Deck
from tfpipe.data.records import Records, columns_of, count_records, from_columns, no_records
from tfpipe.data.seeds import key, shuffled
from tfpipe.data.stream import Chunk, Epoch, Stream
from tfpipe.files.scan import Faults

SHUFFLE_MEGABYTES = 64
PIECES_TO_A_POOL = 8  # A piece takes many operations, so it has several splits.
# A record's number takes reading the file up to it. Further in, it is named by its byte alone.
NUMBERED_BYTES = {"fail": 2**30, "skip": 2**24}

_POOL_CHUNK_RECORDS = 1024
_LEAST_SHARE = 1 / 8  # Of the pool's size, for a part of a blend.
_OPEN_FILES = (4, 256)  # One for each megabyte of the pool, within these.
_NAMED_AT_ONCE = 10
_MOSTLY_BAD = "most of the records that were read together are bad"


class Piece(NamedTuple):
    """What one turn at a split gives."""

    records: Records
    bytes: tf.Tensor  # What they took, unpacked. A piece of -1 ends the hand.
    bad: tf.Tensor  # How many more were left out.


class _Pool(NamedTuple):
    hand: tf.Tensor
    first_piece: tf.Tensor
    records: Records


class _Filling(NamedTuple):
    """The pieces of the pool at hand."""

    columns: tuple[tf.TensorArray, ...]
    first_piece: tf.Tensor
    bytes: tf.Tensor


class PooledStream(Stream):
    """A format's subclass reads the pieces.

    Args:
        sizes: The bytes that each split is expected to unpack to.
        record_bytes: What a record is expected to take of them.
        megabytes: The size of a pool.
        most_open: Lowers the number of files that are open at once.
    """

    def __init__(
        self,
        sizes: npt.NDArray[np.int64],
        record_bytes: int,
        megabytes: int,
        faults: Faults,
        most_open: int | None = None,
    ) -> None:
        self._sizes, self._record_bytes = tf.constant(sizes), record_bytes
        self._megabytes, self._most_open, self._faults = megabytes, most_open or _OPEN_FILES[1], faults
        self._counted, self._counting = set[tuple[str, int | str]](), threading.Lock()
        self._mostly_bad = Alarm(self._mostly_bad_error)
        self.alarms = [self._mostly_bad]

    @abstractmethod
    def pieces(self, hand: Card, open_files: int, epoch: Epoch, passed: tf.Tensor) -> tf.data.Dataset:
        """The `Piece`s of a hand but the first `passed`, with only the records that each card owns."""

    @property
    def skipped(self) -> int:
        return self._faults.count

    @property
    def errors(self) -> Sequence[DataError]:
        """In the order of the files, since threads meet them in any."""
        return sorted(self._faults.errors, key=lambda error: (error.file, error.byte or 0, error.record or 0))

    def warn_of_skipped(self) -> None:
        with self._counting:
            self._faults.errors = list(self.errors)
        self._faults.warn()

    def make_portable(self) -> None:
        if self._faults.on_error == "skip":
            raise ConfigError(
                "Bad records are skipped in Python, which a service's workers do not run.\n"
                'Leave the service out, or on_error="skip".'
            )

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        pool_bytes = int(self._megabytes * 2**20 * max(epoch.share, _LEAST_SHARE))
        open_files = (
            min(int(np.clip(pool_bytes >> 20, *_OPEN_FILES)), self._most_open) if epoch.shuffle else 1
        )
        deck_key = key(epoch.key) if epoch.shuffle else None
        deck = Deck(self._sizes, self._record_bytes, deck_key, pool_bytes, open_files)
        start = tf.cast(epoch.start, tf.int64)

        def pools_of(number: tf.Tensor, hand: Card) -> tf.data.Dataset:
            passed = tf.where(number == start[0], start[1], 0)
            pieces = self.pieces(hand, open_files, epoch, passed)
            end = Piece(no_records(pieces.element_spec.records), np.int64(-1), np.int64(0))
            pieces = pieces.concatenate(tf.data.Dataset.from_tensors(end))
            if self._faults.on_error == "skip":
                is_a_sample = epoch.shuffle | (tf.size(hand.split) == tf.size(self._sizes))
                pieces = self._judged(pieces, deck.bytes_in(hand), passed == 0, is_a_sample)
            # A hand of small splits may be a little larger than planned, and is still one pool.
            return self._pooled(pieces, number, passed, pool_bytes * 9 // 8 if epoch.shuffle else 0)

        def chunks_of(pool: _Pool) -> tf.data.Dataset:
            rows = tf.range(count := tf.cast(count_records(pool.records), tf.int64))
            if epoch.shuffle:
                rows = shuffled(count, key(epoch.key, epoch.shard, pool.hand, pool.first_piece))

            def chunk(number: tf.Tensor) -> Chunk:
                own = rows[number * _POOL_CHUNK_RECORDS :][:_POOL_CHUNK_RECORDS]
                records = {name: tf.gather(values, own) for name, values in pool.records.items()}
                return Chunk(tf.stack([pool.hand, pool.first_piece, number]), records)

            first = tf.where((pool.hand == start[0]) & (pool.first_piece == start[1]), start[2], 0)
            return tf.data.Dataset.range(first, -(-count // _POOL_CHUNK_RECORDS)).map(chunk)

        pools = deck.hands(start[0], epoch.shard, epoch.shards).flat_map(pools_of, name="read")
        return pools.prefetch(1).flat_map(chunks_of, name="shuffle")

    def skip_or_raise(self, error: DataError) -> None:
        """Counts a bad record, once however often it is met. Any thread may call it."""
        if self._faults.on_error == "fail":
            raise error
        with self._counting:
            place = error.file, (error.record or error.cause) if error.byte is None else error.byte
            if place in self._counted:
                return
            self._counted.add(place)
            self._faults.add([error])
            count = self._faults.count
        if count <= _NAMED_AT_ONCE:
            log.warning("Skipped %s", error.summary)
        elif str(count).rstrip("0") == "1":
            log.warning("%s: skipped %s bad records so far.", self.name, f"{count:,}")

    def _judged(
        self, pieces: tf.data.Dataset, expected: tf.Tensor, is_whole: tf.Tensor, is_a_sample: tf.Tensor
    ) -> tf.data.Dataset:
        """Fails if most records of a hand are bad, or if damage has taken most of its `expected` bytes.

        A few bad splits in a row must not stop a run, so it waits for half of the hand or for its end.
        """
        message = f"{self.name}: {_MOSTLY_BAD}. Check the files and the fields."

        def judge(before: tf.Tensor, piece: Piece) -> tuple[tf.Tensor, Piece]:
            totals = before + tf.stack(
                [tf.cast(count_records(piece.records), tf.int64), piece.bad, piece.bytes]
            )
            (good, bad, size), is_over = tf.unstack(totals), is_whole & (piece.bytes < 0)
            is_bad = (bad > good) & (is_over | (2 * bad * self._record_bytes > expected))
            is_lost = is_over & is_a_sample & (bad > 0) & (4 * size < expected)
            self._mostly_bad.unless(~(is_bad | is_lost), message)
            return totals, piece

        return pieces.scan(tf.zeros([3], tf.int64), judge)

    def _pooled(
        self, pieces: tf.data.Dataset, hand: tf.Tensor, passed: tf.Tensor, full_bytes: int
    ) -> tf.data.Dataset:
        specs = pieces.element_spec.records
        nothing, zero = no_records(specs), tf.zeros([], tf.int64)

        def no_columns() -> tuple[tf.TensorArray, ...]:
            return tuple(
                tf.TensorArray(each.dtype, 0, True, infer_shape=False, element_shape=[None, *each.shape[1:]])
                for each in columns_of(nothing)
            )

        def add(pool: _Filling, numbered: tuple[tf.Tensor, Piece]) -> tuple[_Filling, _Pool]:
            number, piece = numbered
            is_last, size = piece.bytes < 0, pool.bytes + piece.bytes
            pairs = zip(pool.columns, columns_of(piece.records), strict=True)
            columns = tuple(column.write(column.size(), values) for column, values in pairs)
            filling, records = tf.cond(
                is_last | (size >= full_bytes),
                lambda: (
                    _Filling(no_columns(), number + 1, zero),
                    from_columns((each.concat() for each in columns), specs),
                ),
                lambda: (_Filling(columns, pool.first_piece, size), nothing),
            )
            return filling, _Pool(hand, pool.first_piece, records)

        pools = pieces.enumerate(passed).scan(_Filling(no_columns(), passed, zero), add)
        return pools.filter(lambda pool: count_records(pool.records) > 0)

    def _mostly_bad_error(self, _: int) -> DataError:
        return DataError(self.name, _MOSTLY_BAD, f"Check the files and the fields:{self._faults.listing()}")
