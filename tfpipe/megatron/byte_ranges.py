"""Random access to bytes, in the graph."""

import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.core.errors import DataError
from tfpipe.core.storage import reading
from tfpipe.data.alarms import CHANGED, COPY_AGAIN, Alarm
from tfpipe.data.flat_store import as_strings, mapped_rows

_BLOCK = 256
_WATCHED_BLOCKS = 16


class Held:
    """Bytes in memory."""

    def __init__(self, content: bytes) -> None:
        with tf.init_scope():
            self._content = tf.constant(content)

    def read(self, starts: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        """[n] and [n] int64 → [n] strings."""
        return tf.strings.substr(self._content, starts, sizes)


class Mapped:
    """A file of any size. `alarm` rings if a few blocks from all over it are no longer as they were."""

    def __init__(self, path: Path) -> None:
        with reading(path), path.open("rb") as file:
            self._whole_blocks = file.seek(0, os.SEEK_END) // _BLOCK
            self._last_block = _block(file, self._whole_blocks)
            self._watched = np.unique(
                np.linspace(0, max(self._whole_blocks - 1, 0), _WATCHED_BLOCKS, dtype=np.int64)
            )
            self._expected = np.stack([_block(file, number) for number in self._watched])
        self._whole = mapped_rows(path, tf.uint8, [self._whole_blocks, _BLOCK])
        self._changed = DataError(path, CHANGED, COPY_AGAIN)
        self.alarm = Alarm(lambda _: self._changed)

    def read(self, starts: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        """[n] and [n] int64 → [n] strings."""
        numbers = tf.ragged.range(starts // _BLOCK, (starts + sizes + _BLOCK - 1) // _BLOCK)  # [n, (blocks)]
        return as_strings(
            self._blocks(numbers.values), numbers.row_starts() * _BLOCK + starts % _BLOCK, sizes
        )

    def _blocks(self, numbers: tf.Tensor) -> tf.Tensor:
        if not self._whole_blocks:
            return tf.gather(self._last_block[None], numbers)
        found = self._whole(tf.concat([self._watched, tf.minimum(numbers, self._whole_blocks - 1)], 0))
        is_same = tf.reduce_all(found[: len(self._watched)] == self._expected)
        with tf.control_dependencies([self.alarm.unless(is_same, str(self._changed))]):
            blocks = found[len(self._watched) :]
        at = tf.where(numbers == self._whole_blocks)
        return tf.tensor_scatter_nd_update(blocks, at, tf.tile(self._last_block[None], [tf.shape(at)[0], 1]))


def _block(file: BinaryIO, number: int) -> npt.NDArray[np.uint8]:
    file.seek(number * _BLOCK)
    return np.frombuffer(file.read(_BLOCK).ljust(_BLOCK, b"\0"), np.uint8)
