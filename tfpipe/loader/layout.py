"""What a batch holds: the task's ports, and the records' kept fields."""

from collections.abc import Mapping

import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import EXAMPLE_MASK, SAMPLE_WEIGHT, Axis, Port
from tfpipe.data.records import Records
from tfpipe.data.task import Task, Tensors

_PADDING: dict[tf.DType, int | str] = {tf.string: "", tf.bool: False}


class Layout:
    """A task with the kept fields added. A kept list is padded, and its lengths come as `NAME_lens`.

    Attributes:
        is_fixed: Whether the task's rows all have one shape.
        sorted_axes: Those that have a limit. Batches are grouped by them.
        padded_axes: Those that some tensor of a batch has.
    """

    def __init__(self, task: Task, kept: Mapping[str, tf.TypeSpec], keep_text: bool) -> None:
        self.task, self._kept, self._keep_text = task, kept, keep_text
        self.is_fixed, self.sorted_axes = task.plan == "fixed", [axis for axis in task.axes if axis.limit]
        added = [port for name, spec in kept.items() for port in _ports_of(name, spec)]
        taken = [port.name for port in (*task.ports, EXAMPLE_MASK, *added)]
        for port in added:
            if taken.count(port.name) > 1:
                raise ConfigError(
                    f"{port.name!r} cannot be kept, since {task.class_name}'s batches use that name.\n"
                    "Leave it out, or rename it with map."
                )
        lists = [name for name, spec in kept.items() if isinstance(spec, tf.RaggedTensorSpec)]
        self.ports = (*task.ports, *added)
        self.axes = (*task.axes, *(Axis(f"{name} 1", f"{name}_lens") for name in lists))
        given = [port for port in task.ports if keep_text or port.dtype != "string"] + added
        self.padded_axes = [axis for axis in self.axes if any(axis.name in port.axes for port in given)]

    def encode(self, records: Records) -> Tensors:
        encoded = self.task.encode(records)
        tensors = {
            name: value for name, value in encoded.items() if self._keep_text or value.dtype != tf.string
        }
        for name in self._kept:
            tensors[name] = values = records[name]
            if isinstance(values, tf.RaggedTensor):
                tensors |= {name: values.to_tensor(), f"{name}_lens": tf.cast(values.row_lengths(), tf.int32)}
        return tensors

    def as_supervised(self, batch: Tensors) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        """The other keys, the target, and its mask times each record's weight."""
        target, mask = self.task.supervision
        inputs = {name: value for name, value in batch.items() if name not in (target, mask)}
        if SAMPLE_WEIGHT.name not in self._kept:
            return inputs, batch[target], batch[mask]
        weights = tf.reshape(inputs.pop(SAMPLE_WEIGHT.name), [-1, *[1] * (batch[mask].shape.rank - 1)])
        return inputs, batch[target], tf.cast(batch[mask], tf.float32) * weights


def _ports_of(name: str, spec: tf.TypeSpec) -> list[Port]:
    axes = tuple(f"{name} {number}" for number in range(1, spec.shape.rank))
    padding = _PADDING.get(spec.dtype, 0)
    port = Port(name, spec.dtype.name, axes, "A kept field", padding)
    if not isinstance(spec, tf.RaggedTensorSpec):
        return [port]
    if None in spec.shape[2:].as_list():
        raise ConfigError(f"{name!r} is a list of lists, which cannot be kept.\nFlatten it with map.")
    return [port, Port(f"{name}_lens", "int32", (), "Its length")]
