"""Random access to bytes, in the graph."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.errors import DataError
from tfpipe.sources.alarms import CHANGED, COPY_AGAIN, Alarm
from tfpipe.storage import reading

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
