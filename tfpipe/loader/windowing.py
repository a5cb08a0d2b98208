"""The fast batcher: a whole window is sorted and padded at once, and batches are slices of it."""

from typing import NamedTuple

import tensorflow as tf

from tfpipe.chance import key
from tfpipe.loader.order import Window
from tfpipe.loader.padding import count_rows, cut, longest
from tfpipe.tasks.task import Task, Tensors

_FIELD = 2**20  # A sort key is a lane and two such fields.


class Encoded(NamedTuple):
    """A window whose rows are in their final order."""

    tensors: Tensors
    batch_ends: tf.Tensor  # [batches]


def shuffled_rows(window: Window) -> tf.Tensor:
    places = tf.range(tf.size(window.records, tf.int64))
    return _assign(window.lanes, key(window.key, places) % _FIELD**2, places)


def sorted_rows(window: Window, tensors: Tensors, task: Task, batch_size: int) -> tf.Tensor:
    """Rows in such an order that each full batch holds similar lengths, and those batches come at random.

    The rows of a short last batch are set aside first: dropping it must not always drop the longest.
    """
    rows = shuffled_rows(window)
    batches = tf.size(rows, tf.int64) // batch_size
    rows, leftover = rows[: batches * batch_size], rows[batches * batch_size :]
    lanes = tf.gather(window.lanes, rows)
    lengths = [tf.cast(tf.gather(tensors[axis.lengths], rows), tf.int64) for axis in task.axes if axis.limit]
    first, second = (tf.minimum(values, _FIELD - 1) for values in (lengths[0], lengths[-1]))

    # Strips of similar first lengths are sorted by the second. Their size balances the padding of the two.
    ranks = tf.cast(tf.math.invert_permutation(_descending(lanes, first * _FIELD + second)), tf.int64)
    balance = (_spread(second) + 1e-3) / (_spread(first) + 1e-3)
    strip = tf.cast(tf.round(tf.sqrt(tf.cast(batches, tf.float64) * balance)), tf.int64)
    row_keys = ranks // (tf.maximum(strip, 1) * batch_size) * _FIELD + second
    slot_keys = key(window.key, -1 - tf.range(tf.size(rows, tf.int64)) // batch_size) % _FIELD**2
    return tf.concat([tf.gather(rows, _assign(lanes, row_keys, slot_keys)), leftover], 0)


def take_rows(tensors: Tensors, rows: tf.Tensor) -> Tensors:
    return {name: tf.gather(tensor, rows) for name, tensor in tensors.items()}


def into_batches(window: Encoded, task: Task) -> tf.data.Dataset:
    edges = tf.pad(window.batch_ends, [[1, 0]])
    slices = tf.data.Dataset.from_tensor_slices((edges[:-1], edges[1:], longest(window.tensors, task, edges)))
    return slices.map(
        lambda start, end, widths: cut(window.tensors, task, slice(start, end), widths), name="cut"
    )


def into_examples(window: Encoded, task: Task) -> tf.data.Dataset:
    widths = {axis.name: window.tensors[axis.lengths] for axis in task.axes}
    rows = tf.data.Dataset.from_tensor_slices((tf.range(count_rows(window.tensors, task)), widths))
    return rows.map(lambda row, widths: cut(window.tensors, task, row, widths), name="cut")


def _assign(lanes: tf.Tensor, row_keys: tf.Tensor, slot_keys: tf.Tensor) -> tf.Tensor:
    """The row for each slot: in each lane, the row with the kth key goes to the slot with the kth key."""
    return tf.gather(_descending(lanes, row_keys), tf.math.invert_permutation(_descending(lanes, slot_keys)))


def _descending(lanes: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    return tf.math.top_k(lanes * _FIELD**2 + keys, tf.size(keys)).indices  # Of equals it takes the first.


def _spread(lengths: tf.Tensor) -> tf.Tensor:
    """The mean deviation, summed in integers: a sum of floats would depend on the threads."""
    count = tf.maximum(tf.size(lengths, tf.int64), 1)
    return tf.reduce_sum(tf.abs(lengths - tf.reduce_sum(lengths) // count)) / count
