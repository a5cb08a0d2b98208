"""Which splits of a stream's files a rank reads next: a pure function of the epoch's key and a place.

Files are cut into splits, by their sizes alone. Each epoch permutes all splits into a deck. The deck is dealt
in rounds, and each round gives every rank a hand of equally many bytes. No rank talks to another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.data.seeds import key, shuffled
from tfpipe.data.stream import CHUNK_RECORDS

SPLIT_BYTES = 2**19
UNPACKED = 3  # What compressed text usually gains. It only decides which files are read together.

_MAX_SPLITS = 2**21  # Past a terabyte they grow instead.
_MAX_HAND = 1024
_WHOLE = 2**20  # Parts of a split are counted in these.
_STRIDE = 648_055  # `_WHOLE` over the golden ratio, so that any part takes an even sample of the records.
_SMALL_SHARE = 8  # A split that is smaller than this part of a hand is never shared between ranks.


class Splits(NamedTuple):
    """Stretches of files. Each owns the records that start in it."""

    file: npt.NDArray[np.int64]
    start: npt.NDArray[np.int64]
    end: npt.NDArray[np.int64]

    @classmethod
    def of(cls, sizes: Sequence[int], can_be_cut: npt.ArrayLike, split_bytes: npt.ArrayLike) -> "Splits":
        most = np.maximum(split_bytes, sum(sizes) // _MAX_SPLITS)
        counts = np.where(can_be_cut, -(-np.array(sizes) // most), 1)
        files = np.repeat(np.arange(len(sizes)), counts)
        numbers = np.arange(len(files)) - (np.cumsum(counts) - counts)[files]
        size, count = np.array(sizes)[files], counts[files]
        step = -(-size // count)
        return cls(files, numbers * step, np.where(numbers + 1 == count, size, (numbers + 1) * step))


class Card(NamedTuple):
    """A split in a hand. With a [splits] axis on each member, it is several, or the whole hand."""

    split: tf.Tensor
    turn: tf.Tensor  # The records to take from it at a time.
    phase: tf.Tensor
    part: tf.Tensor  # Of `_WHOLE`. It is less where ranks share the split.

    def owns(self, row: Any) -> Any:
        """Whether the record in this row of the split is this rank's. It takes ints or tensors."""
        return (row * _STRIDE + self.phase) % _WHOLE < self.part

    def share_of(self, size: Any) -> Any:
        return size * self.part // _WHOLE


@dataclass(frozen=True)
class Deck:
    """One epoch's order of the splits.

    Attributes:
        sizes: The bytes that each split is expected to unpack to.
        record_bytes: What a record is expected to take of them.
        key: None keeps the order of the files.
        pool_bytes: A hand fills a pool, or else has splits that are too large for one.
        open_files: How many of those it has.
    """

    sizes: tf.Tensor
    record_bytes: int
    key: tf.Tensor | None
    pool_bytes: int
    open_files: int

    def hands(self, first: tf.Tensor, rank: int, ranks: int) -> tf.data.Dataset:
        """Each round's place in the deck, from `first` on, and the rank's hand of it."""
        count = tf.size(self.sizes, tf.int64)
        order = tf.range(count) if self.key is None else shuffled(count, self.key)
        costs = tf.clip_by_value(
            tf.gather(self.sizes, order), self.pool_bytes // _MAX_HAND, self.pool_bytes // self.open_files
        )
        before = tf.pad(tf.cumsum(costs), [[1, 0]])

        def next_round(first: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tuple[tf.Tensor, tf.Tensor]]:
            """What is left is cut evenly, or the last pool might have a single split to mix."""
            left = before[-1] - before[first]
            rounds = tf.maximum(-(-left // (self.pool_bytes * ranks)), 1)
            end = tf.searchsorted(before, [before[first] - (-left // rounds)], out_type=tf.int64)[0]
            return end, (first, end)

        rounds = tf.data.Dataset.counter().scan(first, next_round).take_while(lambda first, _: first < count)
        return rounds.map(lambda first, end: (first, self._hand(order[first:end], rank, ranks)))

    def bytes_in(self, hand: Card) -> tf.Tensor:
        return tf.reduce_sum(hand.share_of(tf.gather(self.sizes, hand.split)))

    def _hand(self, splits: tf.Tensor, rank: int, ranks: int) -> Card:
        sizes = tf.gather(self.sizes, splits)
        total, before = tf.reduce_sum(sizes), tf.cumsum(sizes, exclusive=True)

        def part_before(rank: int) -> tf.Tensor:
            part = tf.clip_by_value(total * rank // ranks - before, 0, sizes) * _WHOLE // sizes
            is_small = sizes * _SMALL_SHARE * ranks <= total
            return tf.where(is_small, (part + _WHOLE // 2) // _WHOLE * _WHOLE, part)

        low, high = part_before(rank), part_before(rank + 1)
        own = tf.where(low < high)[:, 0]
        splits, sizes, low, high = (tf.gather(values, own) for values in (splits, sizes, low, high))
        phases = -low if self.key is None else key(self.key, -1 - splits) % _WHOLE - low

        # Where a hand fills several pools, its splits must end together, or the last pools would mix few.
        most = int(np.clip(self.pool_bytes // self.open_files // self.record_bytes, 1, CHUNK_RECORDS))
        takes_turns = (tf.reduce_sum(sizes) > self.pool_bytes) & (self.open_files > 1)
        turns = tf.where(takes_turns, -(-most * sizes // tf.reduce_max(sizes)), most)
        return Card(splits, turns, phases, high - low)
