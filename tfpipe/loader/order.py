"""The order of records in an epoch: a pure function of the seed and the epoch.

Records are cut into small blocks, from a point that moves each epoch. The blocks are permuted, so that
reading stays mostly sequential; a window is a stretch of that order, and is shuffled again inside.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import tensorflow as tf

BLOCK_SIZE = 16


class Window(NamedTuple):
    epoch: tf.Tensor
    number: tf.Tensor
    records: tf.Tensor  # [n] int64: what to read, in the order that is fast to read
    rows: tf.Tensor  # [n] int32: the order in which to use what was read


class _Draw(IntEnum):
    """Keeps the uses of chance independent of each other."""

    ROTATION = 0
    BLOCKS = 1
    ROWS = 2
    BATCHES = 3


@dataclass(frozen=True)
class Order:
    size: int
    window_size: int
    shuffle: bool
    seed: int

    def windows(self, epoch: tf.Tensor, first: tf.Tensor | int = 0) -> tf.data.Dataset:
        """The `Window`s of an epoch, from number `first` on."""
        full_blocks = self.size // BLOCK_SIZE
        # The short block stays last, so that a position tells its block by division.
        blocks = tf.concat([self._permutation(full_blocks, _Draw.BLOCKS, epoch), [full_blocks]], 0)
        rotation = self._keys([], _Draw.ROTATION, epoch) % self.size if self.shuffle else 0

        def window(number: tf.Tensor) -> Window:
            start = number * self.window_size
            positions = tf.range(start, tf.minimum(start + self.window_size, self.size))  # [n]
            block = tf.cast(tf.gather(blocks, positions // BLOCK_SIZE), tf.int64)
            records = (block * BLOCK_SIZE + positions % BLOCK_SIZE + rotation) % self.size
            return Window(
                epoch, number, records, self._permutation(tf.size(records), _Draw.ROWS, epoch, number)
            )

        return tf.data.Dataset.range(first, -(-self.size // self.window_size)).map(window, name="order")

    def batch_order(self, window: Window, num_batches: tf.Tensor) -> tf.Tensor:
        return self._permutation(num_batches, _Draw.BATCHES, window.epoch, window.number)

    def _permutation(self, size: tf.Tensor | int, *path: tf.Tensor | int) -> tf.Tensor:
        if not self.shuffle:
            return tf.range(size)
        return tf.argsort(self._keys([size], *path), direction="DESCENDING", stable=True)

    def _keys(self, shape: list[tf.Tensor | int], *path: tf.Tensor | int) -> tf.Tensor:
        seed = tf.constant([self.seed, 0], tf.int64)
        for step in path:
            seed = tf.random.fold_in(seed, tf.cast(step, tf.int64), alg="philox")
        return tf.random.stateless_uniform(shape, seed, maxval=2**62, dtype=tf.int64, alg="philox")
