"""A digest of what graph code computes, which is the same in every process."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

_VALUES = ("s", "i", "f", "b", "tensor")
_NUMBERED_ANEW = ("token", "shared_name")


def graph_digest(inputs: Mapping[str, tf.Tensor], outputs: Mapping[str, tf.Tensor]) -> str:
    """Hashes the operations and constants that lead from `inputs` to `outputs` in the current graph.

    What a variable holds, and what a Python function does, are not seen.
    """
    graph = tf.compat.v1.get_default_graph()
    functions = {function.signature.name: function for function in graph.as_graph_def().library.function}

    def settings(node: Any) -> list[object]:
        """The branches of a `tf.cond`, and the like, count as the set of their operations."""
        found: list[object] = [node.op]
        for name, value in sorted(node.attr.items()):
            if value.WhichOneof("value") in _VALUES and not name.startswith(("_", *_NUMBERED_ANEW)):
                found.append(value.SerializeToString(deterministic=True))
            elif value.func.name in functions:
                found.append(
                    sorted(_digest(settings(inner)) for inner in functions[value.func.name].node_def)
                )
        return found

    known = {tensor.name: label for label, tensor in _parts(inputs)}
    captured = {inner.name: outer for outer, inner in graph.captures}
    for name, outer in captured.items():
        known[name] = _digest(outer.dtype.is_numpy_compatible and np.asarray(outer).tolist())
    for operation in graph.get_operations():  # Each comes after its inputs.
        content = [settings(operation.node_def), [known[tensor.name] for tensor in operation.inputs]]
        if operation.type == "LookupTableFindV2" and operation.inputs[0].name in captured:
            content.append(_entries(captured[operation.inputs[0].name], operation))
        digest = _digest(content)
        for number, tensor in enumerate(operation.outputs):
            known.setdefault(tensor.name, f"{digest} {number}")
    return _digest([(label, known[tensor.name]) for label, tensor in _parts(outputs)])


def _entries(table: tf.Tensor, lookup: tf.Operation) -> list[Any]:
    with tf.init_scope():
        columns = tf.raw_ops.LookupTableExportV2(
            table_handle=table, Tkeys=lookup.get_attr("Tin"), Tvalues=lookup.get_attr("Tout")
        )
        return sorted(zip(*(column.numpy().tolist() for column in columns), strict=True))


def _parts(records: Mapping[str, tf.Tensor]) -> list[tuple[str, tf.Tensor]]:
    """A ragged tensor has several."""
    return [
        (f"{name} {number}", part)
        for name in sorted(records)
        for number, part in enumerate(tf.nest.flatten(records[name], expand_composites=True))
        if tf.is_symbolic_tensor(part)
    ]


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
