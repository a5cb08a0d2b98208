"""The shapes of a batch: cutting padding off, adding more, and filler rows."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfpipe.errors import ConfigError, check_integer
from tfpipe.ports import Port
from tfpipe.tasks.task import Task, Tensors

EXAMPLE_MASK = Port("example_mask", "float32", (), "1 for a record, 0 for a filler row")


def ports_by_name(task: Task) -> dict[str, Port]:
    return {port.name: port for port in (*task.ports, EXAMPLE_MASK)}


def cut(window: Tensors, task: Task, rows: slice | tf.Tensor) -> Tensors:
    """Some rows of a window, or the one row with that number, without the padding that they all share."""
    longest = {axis.name: tf.reduce_max(window[axis.lengths][rows]) for axis in task.axes}
    ports = ports_by_name(task)
    return {
        name: tensor[(rows, *(slice(longest[axis]) for axis in ports[name].axes))]
        for name, tensor in window.items()
    }


def with_example_mask(batch: Tensors, task: Task) -> Tensors:
    return {**batch, EXAMPLE_MASK.name: tf.ones_like(batch[task.axes[0].lengths], tf.float32)}


def check_boundaries(boundaries: Sequence[int], task: Task) -> tuple[int, ...]:
    if isinstance(boundaries, int | str) or not len(boundaries):
        raise ConfigError(f"boundaries must be a list of lengths, or None, not {boundaries!r}.")
    for boundary in boundaries:
        check_integer("Each of the boundaries", boundary, 1)
    axis = task.axes[0]
    if axis.limit is not None and max(boundaries) < axis.limit:
        raise ConfigError(
            f"The largest of the boundaries is {max(boundaries)}, but a {axis.name} can have {axis.limit} "
            f"tokens.\nAdd {axis.limit} to the boundaries, or lower the task's limit."
        )
    return tuple(sorted(set(map(int, boundaries))))


def pad_to_boundaries(batch: Tensors, task: Task, boundaries: Sequence[int]) -> Tensors:
    """Pads the first axis up to one of `boundaries`, and the other axes to their limits."""
    first, *others = task.axes
    longest = tf.reduce_max(batch[first.lengths])
    widths = {axis.name: axis.limit for axis in others if axis.limit is not None}
    widths[first.name] = tf.gather(boundaries, tf.searchsorted(boundaries, [longest])[0])
    padded = {port.name: _widen(batch[port.name], port, widths) for port in task.ports if port.name in batch}
    return batch | padded


def fill_rows(batch: Tensors, task: Task, batch_size: int) -> Tensors:
    ports = ports_by_name(task)
    missing = batch_size - tf.shape(batch[EXAMPLE_MASK.name])[0]
    filled = {}
    for name, tensor in batch.items():
        shape = tf.concat([[missing], tf.shape(tensor)[1:]], 0)
        rows = _fillers(shape, ports[name]) if name in ports else tf.zeros(shape, tensor.dtype)
        filled[name] = tf.concat([tensor, rows], 0)
    return declare_rows(filled, batch_size)


def declare_rows(batch: Tensors, rows: int) -> Tensors:
    return {name: tf.ensure_shape(tensor, [rows, *tensor.shape[1:]]) for name, tensor in batch.items()}


def _widen(tensor: tf.Tensor, port: Port, widths: Mapping[str, tf.Tensor | int]) -> tf.Tensor:
    if not widths.keys() & set(port.axes):
        return tensor
    shape = tf.shape(tensor)
    extra = [[0, widths[axis] - shape[i] if axis in widths else 0] for i, axis in enumerate(port.axes, 1)]
    padded = tf.pad(tensor, [[0, 0], *extra], constant_values=tf.constant(port.padding, port.dtype))
    known = [width if isinstance(width := widths.get(axis), int) else None for axis in port.axes]
    return tf.ensure_shape(padded, [None, *known])


def _fillers(shape: tf.Tensor, port: Port) -> tf.Tensor:
    rows = tf.fill(shape, tf.constant(port.padding, port.dtype))
    if port.filler is None:
        return rows
    is_first = tf.range(shape[-1]) == 0 if port.axes else True
    return tf.where(is_first, tf.constant(port.filler, port.dtype), rows)
