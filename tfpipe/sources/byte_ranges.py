"""Random access to bytes, in the graph."""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfpipe.storage import reading

_BLOCK = 256


class Held:
    """Bytes in memory."""

    def __init__(self, content: bytes) -> None:
        with tf.init_scope():
            self._content = tf.constant(content)

    def read(self, starts: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        """[n] and [n] int64 → [n] strings."""
        return tf.strings.substr(self._content, starts, sizes)


class Mapped:
    """A file of any size. It is mapped anew for each read, so that its pages do not pile up."""

    def __init__(self, path: Path) -> None:
        self._path = os.fsencode(path.resolve())
        with reading(path), path.open("rb") as file:
            self._whole_blocks = file.seek(0, os.SEEK_END) // _BLOCK
            file.seek(self._whole_blocks * _BLOCK)
            self._last_block = np.frombuffer(file.read().ljust(_BLOCK, b"\0"), np.uint8)
        self._whole = tf.function(self._gather_whole, [tf.TensorSpec([None], tf.int64)], autograph=False)

    def read(self, starts: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        """[n] and [n] int64 → [n] strings."""
        numbers = tf.ragged.range(starts // _BLOCK, (starts + sizes + _BLOCK - 1) // _BLOCK)  # [n, (blocks)]
        blocks = self._blocks(numbers.values)
        # The one way from bytes to a string: a serialised tensor is a short header, and then its content.
        content = tf.io.serialize_tensor(blocks)
        header = tf.cast(tf.strings.length(content) - tf.size(blocks), tf.int64)
        return tf.strings.substr(content, header + numbers.row_starts() * _BLOCK + starts % _BLOCK, sizes)

    def _blocks(self, numbers: tf.Tensor) -> tf.Tensor:
        if not self._whole_blocks:
            return tf.gather(self._last_block[None], numbers)
        blocks = self._whole(tf.minimum(numbers, self._whole_blocks - 1))
        at = tf.where(numbers == self._whole_blocks)
        return tf.tensor_scatter_nd_update(blocks, at, tf.tile(self._last_block[None], [tf.shape(at)[0], 1]))

    def _gather_whole(self, numbers: tf.Tensor) -> tf.Tensor:
        shape = [self._whole_blocks, _BLOCK]
        mapped = tf.raw_ops.ImmutableConst(dtype=tf.uint8, shape=shape, memory_region_name=self._path)
        # Constant folding would copy the whole file into memory. This attribute alone makes it pass over.
        mapped.op._set_attr("_scoped_allocator", tf.compat.v1.AttrValue(list={}))
        return tf.gather(mapped, numbers)
