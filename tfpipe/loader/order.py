"""The order of records: a pure function of the seed and the position.

A source is cut into small blocks, from a point that moves each time round. The blocks are permuted, so that
reading stays mostly sequential; a window is a stretch of that order, and is shuffled again inside.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from tfpipe.data.blend import Schedule
from tfpipe.data.replay import Replay
from tfpipe.data.seeds import key, permute
from tfpipe.data.source import BLOCK_SIZE, Source
from tfpipe.loader.bookmarks import Bookmark

# Raise them whenever the same data and settings would give other batches.
ORDER_VERSION, STREAM_ORDER_VERSION = 1, 2

_WINDOW_BATCHES = 128
_WINDOW_RECORDS = (1024, 8192)  # The least and the most, where batches allow.
_MIN_WINDOW_BATCHES = 4


class Window(NamedTuple):
    """Some consecutive batches."""

    records: tf.Tensor  # [n] int64: what to read, in an order that is fast to read
    batch_ends: tf.Tensor  # [batches] int32
    lanes: tf.Tensor | None = None  # [n]: records may swap places within a lane. None for a final order.
    key: tf.Tensor | None = None  # Decides how they swap.
    passes: tf.Tensor | None = None  # [n]: the key of each record's pass over its source, if shuffled
    widths: dict[str, tf.Tensor] | None = None  # Those of the whole batches, if it has one rank's rows.

    def reordered(self, rows: tf.Tensor) -> "Window":
        """These rows, in a final order."""
        passes = None if self.passes is None else tf.gather(self.passes, rows)
        return Window(tf.gather(self.records, rows), self.batch_ends, passes=passes, widths=self.widths)


class Encoded(NamedTuple):
    """A window whose rows are in their final order."""

    tensors: dict[str, tf.Tensor]
    batch_ends: tf.Tensor  # [batches]
    widths: dict[str, tf.Tensor]  # [batches] for each axis
    first_batch: tf.Tensor | int = 0  # Those before it were given before the loader's start.
    position: tf.Tensor | int = 0  # In a stream: a `Bookmark`'s numbers after the first.


class Start(NamedTuple):
    """Where an iteration starts: in this epoch, after so many batches in all."""

    epoch: int = 0
    unread: int = 0  # Those that the order passes over,
    dropped: int = 0  # and those that must be made and dropped.
    bookmark: Bookmark | None = None  # In a stream, `unread` counts from here.
    replay: Replay | None = None  # If that is a long way.


class Numbering(Protocol):
    """Which records of a source each window has, by number.

    An epoch has `steps` batches in `num_windows` windows. All but the last have `window_batches`.
    """

    @property
    def steps(self) -> int: ...

    @property
    def num_windows(self) -> int: ...

    @property
    def window_batches(self) -> int: ...

    def window(self, epoch: tf.Tensor, number: tf.Tensor) -> Window: ...


class Sampler(ABC):
    """Another library's order, in the place of ours. It stands for one rank, and picks from `records`."""

    records: Source

    @abstractmethod
    def numbering(self, window_batches: int) -> Numbering: ...


def rows_of_rank(window: Window, batch_size: int, rank: int, world_size: int) -> Window:
    """Picks one rank's part of each batch, from a window in its final order."""
    share, ends = batch_size // world_size, window.batch_ends
    starts = tf.minimum(tf.range(tf.size(ends)) * batch_size + rank * share, ends)
    rows = tf.ragged.range(starts, tf.minimum(starts + share, ends), row_splits_dtype=tf.int32)
    return window.reordered(rows.values)._replace(batch_ends=rows.row_splits[1:])


def batches_in_a_window(batch_size: int) -> int:
    """More batches are sorted better, and more records take more memory."""
    records = np.clip(_WINDOW_BATCHES * batch_size, *_WINDOW_RECORDS)
    return max(_MIN_WINDOW_BATCHES, -(-int(records) // batch_size))


@dataclass(frozen=True)
class BlockOrder:
    """Batches of a fixed size, from one or more sources that lie end to end.

    Attributes:
        ranges: The records of each source that are drawn from.
        schedule: Which source gives each draw.
        draws: The records in an epoch.
        steps: The batches in an epoch. They may leave records out, or end with an empty one.
        seed: None for no shuffling.
        scattered_batches: If given, a window has this many batches, and each record is a block of its own.
    """

    ranges: Sequence[range]
    schedule: Schedule
    draws: int
    batch_size: int
    steps: int
    seed: int | None
    scattered_batches: int | None = None

    @property
    def window_batches(self) -> int:
        return self.scattered_batches or batches_in_a_window(self.batch_size)

    @property
    def num_windows(self) -> int:
        """Counts the windows. Each has at least one record and one batch."""
        return -(-min(self.steps, -(-self.draws // self.batch_size)) // self.window_batches)

    def window(self, epoch: tf.Tensor, number: tf.Tensor) -> Window:
        is_last = number == self.num_windows - 1
        first = number * self.window_batches
        batches = tf.where(is_last, self.steps - first, self.window_batches)
        size = tf.where(is_last, self.draws - first * self.batch_size, batches * self.batch_size)
        ends = tf.cast(tf.minimum(tf.range(1, batches + 1) * self.batch_size, size), tf.int32)

        sources, before = self.schedule(epoch * self.draws + first * self.batch_size + tf.range(size))  # [n]
        spans = tf.constant([[span.start, len(span)] for span in self.ranges], tf.int64)
        starts, sizes = tf.unstack(tf.gather(spans, sources), 2, axis=1)
        cycles, places = before // sizes, before % sizes
        if self.seed is None:
            return Window(starts + places, ends)
        distinct, lanes = tf.unique(cycles * len(self.ranges) + sources, tf.int64)
        keys = tf.gather(key(self.seed, distinct), lanes)
        if self.scattered_batches:
            return Window(starts + permute(places, sizes, keys), ends, passes=keys)
        records = starts + (places + _shifts(places // BLOCK_SIZE, lanes, sizes, keys) + keys) % sizes
        return Window(records, ends, lanes, keys[0] + number, keys)


def _shifts(blocks: tf.Tensor, lanes: tf.Tensor, sizes: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """How far each of [n] places moves with its block. It is worked out once for each block."""
    distinct, which = tf.unique(blocks * (tf.reduce_max(lanes) + 1) + lanes)
    rows = tf.math.unsorted_segment_min(tf.range(tf.size(which)), which, tf.size(distinct))
    blocks, full, keys = tf.gather(blocks, rows), tf.gather(sizes, rows) // BLOCK_SIZE, tf.gather(keys, rows)
    # The short block stays last, so that a place tells its block by division.
    moved = tf.where(blocks < full, permute(blocks, tf.maximum(full, 1), keys), blocks)
    return tf.gather((moved - blocks) * BLOCK_SIZE, which)
