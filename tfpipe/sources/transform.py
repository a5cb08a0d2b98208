"""A user's function of many records at once, for `filter`, `map` and `random_map`: traced and checked."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfpipe.errors import ConfigError
from tfpipe.fields import OWN_FIELDS
from tfpipe.formats.example_parser import as_weights
from tfpipe.formats.kept import WEIGHT
from tfpipe.sources.records import Records, Specs, count_records, select_rows

_STATEFUL_RANDOM = ("Random", "Multinomial", "TruncatedNormal", "ParameterizedTruncatedNormal")


class Transform:
    """Takes records, and gives records.

    Args:
        method: "filter", "map" or "random_map".
        function: The user's.
        specs: Those of the records that it will be given.

    Attributes:
        graph: `function` itself, as a graph function.
        specs: Those of the records that it gives.
    """

    def __init__(self, method: str, function: Callable[..., Any], specs: Specs) -> None:
        self.method, self._given = method, specs
        seed = [tf.TensorSpec([2], tf.int64)] if method == "random_map" else []

        def checked(records: Records, *seed: tf.Tensor) -> Any:
            try:
                result = function(dict(records), *seed)
            except KeyError as error:
                raise ConfigError(
                    f"The function given to {method} wants the field {error}, but the records have only "
                    f"{', '.join(specs)}.\nName it in keep=."
                ) from error
            return (
                _as_mask(result)
                if method == "filter"
                else _as_records(result, count_records(records), method)
            )

        self.graph = tf.function(checked, autograph=False).get_concrete_function(specs, *seed)
        self._nodes = _nodes_of(self.graph.graph.as_graph_def())
        if any(node.op.startswith(_STATEFUL_RANDOM) for node in self._nodes):
            raise ConfigError(
                f"The function given to {method} draws random numbers that a resumed run cannot repeat.\n"
                "Use random_map(lambda records, seed: ...), and give its seed to tf.random.stateless_*."
            )
        outputs = self.graph.structured_outputs
        self.specs = specs if method == "filter" else tf.nest.map_structure(tf.type_spec_from_value, outputs)

    def __call__(self, records: Records, seed: tf.Tensor | None = None) -> Records:
        if self.method == "filter":
            return select_rows(records, self.graph(records))
        return self.graph(records, seed) if self.method == "random_map" else self.graph(records)

    def kept(self, before: tuple[str, ...]) -> tuple[str, ...]:
        """Those that were kept `before` and are still there, and those that it adds."""
        added = self.specs.keys() - self._given.keys() - OWN_FIELDS.keys()
        return tuple(name for name in self.specs if name in before or name in added)

    @property
    def fingerprint(self) -> str:
        """A digest of its operations and constants. Their names differ between processes."""
        parts = [tensor.numpy() for tensor in self.graph.captured_inputs if tensor.dtype.is_numpy_compatible]
        for node in self._nodes:
            settings = (
                value.SerializeToString(deterministic=True)
                for name, value in sorted(node.attr.items())
                if value.WhichOneof("value") in ("s", "i", "f", "b", "tensor") and not name.startswith("_")
            )
            parts.append((node.op, *settings))
        return f"{self.method} {hashlib.sha256(repr(sorted(map(repr, parts))).encode()).hexdigest()[:16]}"


def _as_mask(result: Any) -> tf.Tensor:
    if not isinstance(result, tf.Tensor) or result.dtype != tf.bool or result.shape.rank not in (1, None):
        raise ConfigError(
            f"filter's function gets many records at once, and must give [n] bool, not {result!r:.80}."
        )
    return tf.ensure_shape(result, [None])


def _as_records(result: Any, count: tf.Tensor, method: str) -> Records:
    fix = (
        f"{method}'s function gets many records at once, and must give a dict of tensors with a row for each"
    )
    if not isinstance(result, Mapping) or not result:
        raise ConfigError(f"{fix}, not {result!r:.80}.")
    records = {}
    for name, values in result.items():
        if not isinstance(values, tf.Tensor | tf.RaggedTensor) or values.shape.rank == 0:
            raise ConfigError(f"{fix}, but {name!r} is {values!r:.80}.")
        if values.shape.rank is None:  # As from tf.numpy_function.
            values = tf.ensure_shape(values, [None])
        values = as_weights(values, name) if name == WEIGHT else values
        with tf.control_dependencies([tf.debugging.assert_equal(count_records({name: values}), count, fix)]):
            records[name] = tf.identity(values)
    return records


def _nodes_of(graph: Any) -> list[Any]:
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
