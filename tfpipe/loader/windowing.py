"""The fast batcher: a whole window is sorted and padded at once, and batches are slices of it."""

import tensorflow as tf

from tfpipe.loader.padding import cut
from tfpipe.tasks.task import Task, Tensors


def group_by_length(
    rows: tf.Tensor, window: Tensors, task: Task, batch_size: int, batch_order: tf.Tensor
) -> tf.Tensor:
    """Reorders `rows` so that each full batch holds similar lengths, and the batches follow `batch_order`.

    The rows of a short last batch are set aside first: dropping it must not always drop the longest.
    """
    in_full_batches = tf.size(batch_order) * batch_size
    rows, leftover = rows[:in_full_batches], rows[in_full_batches:]
    first, *others = (tf.cast(tf.gather(window[axis.lengths], rows), tf.int64) for axis in task.axes)
    keys = first * 2**31 + others[0] if others else first
    batches = tf.reshape(
        tf.gather(rows, tf.argsort(keys, direction="DESCENDING", stable=True)), [-1, batch_size]
    )
    return tf.concat([tf.reshape(tf.gather(batches, batch_order), [-1]), leftover], 0)


def take_rows(window: Tensors, rows: tf.Tensor) -> Tensors:
    return {name: tf.gather(tensor, rows) for name, tensor in window.items()}


def into_batches(window: Tensors, task: Task, batch_size: int, drop_remainder: bool) -> tf.data.Dataset:
    size = tf.size(window[task.axes[0].lengths], tf.int64)
    starts = tf.data.Dataset.range(
        0, size - (batch_size - 1) * drop_remainder, batch_size, output_type=tf.int32
    )
    return starts.map(lambda start: cut(window, task, slice(start, start + batch_size)), name="cut")


def into_examples(window: Tensors, task: Task) -> tf.data.Dataset:
    rows = tf.data.Dataset.range(tf.size(window[task.axes[0].lengths], tf.int64), output_type=tf.int32)
    return rows.map(lambda row: cut(window, task, row), name="cut")
