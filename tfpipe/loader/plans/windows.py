"""The fast batcher: a whole window is sorted and padded at once, and batches are slices of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import tensorflow as tf
from tensorflow.python.data.ops import map_op

from tfpipe.data.seeds import key
from tfpipe.data.task import Tensors
from tfpipe.loader.layout import Layout
from tfpipe.loader.order import Encoded, Window
from tfpipe.loader.padding import cut, longest, widened, with_example_mask

FIELD = 2**20  # A sort key is a lane and two such fields.


class Batcher(ABC):
    """Arranges a window's rows, and cuts them into batches.

    Attributes:
        follows_order: Whether the batches are those that the order has marked.
        makes_batches: Whether it gives batches, and not single examples.
    """

    follows_order, makes_batches = False, True

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def rows(self, window: Window, tensors: Tensors) -> tf.Tensor:
        """The final order of a window that has lanes. Of `tensors`, only the lengths count."""
        with tf.name_scope("sort"):
            return shuffled_rows(window)

    def arrange(self, window: Window, tensors: Tensors) -> Encoded:
        if window.lanes is not None:
            tensors = take_rows(tensors, self.rows(window, tensors))
        if not window.widths:
            return self._encoded(tensors, window.batch_ends)
        # A rank's rows are padded like the whole batch, so that all ranks have one shape.
        most = {axis: tf.reduce_max(widths) for axis, widths in window.widths.items()}
        tensors = with_example_mask(widened(tensors, self._layout, most))
        return Encoded(tensors, window.batch_ends, window.widths)

    def count(self, window: Encoded) -> tf.Tensor:
        """The number of batches that `cut` makes of a whole window."""
        return tf.size(window.batch_ends, tf.int64)

    @abstractmethod
    def cut(self, windows: tf.data.Dataset) -> tf.data.Dataset: ...

    def _encoded(self, tensors: Tensors, batch_ends: tf.Tensor) -> Encoded:
        widths = longest(tensors, self._layout.axes, batch_ends)
        return Encoded(with_example_mask(tensors), batch_ends, widths)


class WindowBatcher(Batcher):
    """Cuts the batches that the order has marked. Where it leaves a choice, it groups rows by length."""

    follows_order = True

    def __init__(self, layout: Layout, batch_size: int | None) -> None:
        super().__init__(layout)
        self._batch_size = batch_size

    def rows(self, window: Window, tensors: Tensors) -> tf.Tensor:
        if not self._batch_size or self._layout.is_fixed:
            return super().rows(window, tensors)
        with tf.name_scope("sort"):
            return sorted_rows(window, tensors, self._layout, self._batch_size)

    def cut(self, windows: tf.data.Dataset) -> tf.data.Dataset:
        return windows.flat_map(self._batches_of, name="batch")

    def _batches_of(self, window: Encoded) -> tf.data.Dataset:
        edges = tf.pad(window.batch_ends, [[1, 0]])
        slices = tf.data.Dataset.from_tensor_slices((edges[:-1], edges[1:], window.widths))
        return map_inline(
            slices.skip(tf.cast(window.first_batch, tf.int64)),
            lambda start, end, widths: cut(window.tensors, self._layout, slice(start, end), widths),
        )


def map_inline(dataset: tf.data.Dataset, function: Callable[..., Tensors]) -> tf.data.Dataset:
    """`dataset.map`, on one thread. Handing a few slices to a pool costs more than making them."""
    # No public method has this option.
    return map_op._MapDataset(dataset, function, use_inter_op_parallelism=False, name="cut")


def shuffled_rows(window: Window) -> tf.Tensor:
    places = tf.range(tf.size(window.records, tf.int64))
    return _assign(window.lanes, key(window.key, places) % FIELD**2, places)


def sorted_rows(window: Window, tensors: Tensors, layout: Layout, batch_size: int) -> tf.Tensor:
    """Rows in such an order that each full batch holds similar lengths, and those batches come at random.

    The rows of a short last batch are set aside first: dropping it must not always drop the longest.
    """
    rows = shuffled_rows(window)
    batches = tf.size(rows, tf.int64) // batch_size
    rows, leftover = rows[: batches * batch_size], rows[batches * batch_size :]
    lanes = tf.gather(window.lanes, rows)
    lengths = [tf.cast(tf.gather(tensors[axis.lengths], rows), tf.int64) for axis in layout.sorted_axes]
    first, second = (tf.minimum(values, FIELD - 1) for values in (lengths[0], lengths[-1]))

    # Strips of similar first lengths are sorted by the second. Their size balances the padding of the two.
    ranks = tf.cast(tf.math.invert_permutation(descending(lanes, first * FIELD + second)), tf.int64)
    balance = (_spread(second) + 1e-3) / (_spread(first) + 1e-3)
    strip = tf.cast(tf.round(tf.sqrt(tf.cast(batches, tf.float64) * balance)), tf.int64)
    row_keys = ranks // (tf.maximum(strip, 1) * batch_size) * FIELD + second
    slot_keys = tf.gather(
        key(window.key, -1 - tf.range(batches)) % FIELD**2, tf.range(tf.size(rows)) // batch_size
    )
    return tf.concat([tf.gather(rows, _assign(lanes, row_keys, slot_keys)), leftover], 0)


def take_rows(tensors: Tensors, rows: tf.Tensor) -> Tensors:
    with tf.name_scope("sort"):
        return {name: tf.gather(tensor, rows) for name, tensor in tensors.items()}


def _assign(lanes: tf.Tensor, row_keys: tf.Tensor, slot_keys: tf.Tensor) -> tf.Tensor:
    """The row for each slot: in each lane, the row with the kth key goes to the slot with the kth key."""
    return tf.gather(descending(lanes, row_keys), tf.math.invert_permutation(descending(lanes, slot_keys)))


def descending(lanes: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """The [n] rows by falling lane, and within a lane by falling key. Keys are below `FIELD` squared."""
    return tf.math.top_k(lanes * FIELD**2 + keys, tf.size(keys)).indices  # Of equals it takes the first.


def _spread(lengths: tf.Tensor) -> tf.Tensor:
    """The mean deviation, summed in integers: a sum of floats would depend on the threads."""
    count = tf.maximum(tf.size(lengths, tf.int64), 1)
    return tf.reduce_sum(tf.abs(lengths - tf.reduce_sum(lengths) // count)) / count
