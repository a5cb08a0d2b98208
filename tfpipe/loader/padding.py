"""The shapes of a batch: cutting padding off, adding more, and filler rows."""

from collections.abc import Mapping, Sequence, Sized
from typing import Protocol

import tensorflow as tf

from tfpipe.core.checks import Positive, check
from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import EXAMPLE_MASK, Axis, Port
from tfpipe.data.records import count_records
from tfpipe.data.task import Task, Tensors


class Shapes(Protocol):
    """A task, or the `Layout` that adds the kept fields to it."""

    @property
    def ports(self) -> tuple[Port, ...]: ...

    @property
    def axes(self) -> tuple[Axis, ...]: ...


def ports_by_name(task: Shapes) -> dict[str, Port]:
    return {port.name: port for port in (*task.ports, EXAMPLE_MASK)}


def longest(window: Tensors, axes: Sequence[Axis], batch_ends: tf.Tensor) -> Tensors:
    """For each axis, the [batches] greatest lengths. An empty batch has room for fillers."""
    batches, widths = tf.size(batch_ends), {}
    batch_ids = tf.searchsorted(batch_ends, tf.range(count_records(window)), side="right")
    for axis in axes:  # Rows after the last batch get a segment of their own.
        greatest = tf.math.unsorted_segment_max(window[axis.lengths], batch_ids, batches + 1)[:-1]
        widths[axis.name] = tf.where(greatest < 0, 1, greatest)
    return widths


def cut(window: Tensors, task: Shapes, rows: slice | tf.Tensor, widths: Tensors) -> Tensors:
    """Some rows of a window, or the one row with that number, without the padding that they all share."""
    ports = ports_by_name(task)
    with tf.name_scope("cut"):
        return {
            name: tensor[(rows, *(slice(widths.get(axis)) for axis in ports[name].axes))]
            for name, tensor in window.items()
        }


def with_example_mask(batch: Tensors) -> Tensors:
    return {**batch, EXAMPLE_MASK.name: tf.ones([count_records(batch)])}


def check_boundaries(boundaries: Sequence[int], task: Task) -> tuple[int, ...]:
    if task.plan == "fixed":
        raise ConfigError("This task's rows all have one length. Leave boundaries out.")
    if isinstance(boundaries, str) or not isinstance(boundaries, Sized) or not len(boundaries):
        raise ConfigError(f"boundaries must be a list of lengths, or None, not {boundaries!r}.")
    lengths = {check("Each of the boundaries", boundary, Positive) for boundary in boundaries}
    axis = task.axes[0]
    if axis.limit is not None and max(boundaries) < axis.limit:
        raise ConfigError(
            f"The largest of the boundaries is {max(boundaries)}, but a {axis.name} can have {axis.limit} "
            f"tokens.\nAdd {axis.limit} to the boundaries, or lower the task's limit."
        )
    return tuple(sorted(lengths))


def pad_to_boundaries(batch: Tensors, task: Shapes, boundaries: Sequence[int]) -> Tensors:
    """Pads the first axis up to one of `boundaries`, and the other axes to their limits."""
    first, *others = task.axes
    if (greatest := widths_of(batch, task).get(first.name)) is None:  # A rank's rows may all be shorter.
        greatest = tf.reduce_max(batch[first.lengths])
    widths = {axis.name: axis.limit for axis in others if axis.limit is not None}
    widths[first.name] = tf.gather(boundaries, tf.searchsorted(boundaries, [greatest])[0])
    return widened(batch, task, widths)


def widened(batch: Tensors, task: Shapes, widths: Mapping[str, tf.Tensor | int]) -> Tensors:
    """Pads the axes that `widths` names."""
    padded = {port.name: _widen(batch[port.name], port, widths) for port in task.ports if port.name in batch}
    return batch | padded


def padded_lengths(lengths: tf.Tensor, task: Shapes, boundaries: Sequence[int] | None) -> tf.Tensor:
    """[n, axes with a limit] int64: what `pad_to_boundaries` makes of each record's lengths."""
    if boundaries is None:
        return lengths
    widths = tf.constant(boundaries, tf.int64)
    first = tf.gather(widths, tf.searchsorted(widths, lengths[:, 0]))
    return tf.stack([first, *(tf.zeros_like(first) + axis.limit for axis in task.axes[1:] if axis.limit)], 1)


def widths_of(batch: Tensors, task: Shapes) -> Tensors:
    """The length of each axis that some tensor has by itself."""
    ports = (port for port in task.ports if port.name in batch and len(port.axes) == 1)
    return {port.axes[0]: tf.shape(batch[port.name])[1] for port in ports}


def fill_rows(batch: Tensors, task: Shapes, batch_size: int | tf.Tensor) -> Tensors:
    ports = ports_by_name(task)
    missing = batch_size - tf.shape(batch[EXAMPLE_MASK.name])[0]
    filled = {}
    for name, tensor in batch.items():
        shape = tf.concat([[missing], tf.shape(tensor)[1:]], 0)
        rows = _fillers(shape, ports[name]) if name in ports else tf.zeros(shape, tensor.dtype)
        filled[name] = tf.concat([tensor, rows], 0)
    return filled if tf.is_tensor(batch_size) else declare_rows(filled, batch_size)


def declare_rows(batch: Tensors, rows: int | None) -> Tensors:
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
