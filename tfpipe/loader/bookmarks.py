"""Where in a stream each batch lies.

Prefetching runs ahead of training, so the graph notes each window's position beside the number of its first
batch, and Python looks it up from the count of batches trained.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

_KEPT = 256  # Far more windows than are ever made ahead.


class Bookmark(NamedTuple):
    """A window's first batch, and where its first record is."""

    batch: int
    epoch: int
    window: int  # Within the epoch.
    row: int  # Within the chunk,
    place: tuple[int, ...]  # and that chunk's place in the stream.

    @classmethod
    def of(cls, numbers: Sequence[int]) -> "Bookmark":
        batch, epoch, window, row, *place = numbers
        return cls(batch, epoch, window, row, tuple(place))

    @property
    def numbers(self) -> list[int]:
        return [self.batch, self.epoch, self.window, self.row, *self.place]


class Bookmarks:
    """Those of the latest windows, in one order of the batches. That order begins at `origin`."""

    def __init__(self, origin: Bookmark) -> None:
        self.origin, self._added = origin, list[Bookmark]()
        with tf.init_scope():
            self._table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, origin.numbers)

    def note(self, count: tf.Tensor, numbers: tf.Tensor) -> None:
        """Keeps a bookmark's `numbers`, in the graph. `count` is of those that came before it."""
        self._table.insert(count % _KEPT, numbers)

    def add(self, bookmark: Bookmark) -> None:
        self._added.append(bookmark)

    def before(self, batch: int) -> Bookmark:
        """Returns the latest that is known. That of `batch` itself may not be yet, so it never counts."""
        with tf.init_scope():
            noted = self._table.export()[1].numpy().reshape(-1, len(self.origin.numbers))
        noted = noted[noted[:, 0] < batch]
        latest = map(Bookmark.of, noted[noted[:, 0] == np.max(noted[:, 0], initial=0)].tolist())
        return max([self.origin, *latest, *(each for each in self._added if each.batch < batch)])
