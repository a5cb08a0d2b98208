"""A user's function of many records at once, for `filter`, `map` and `random_map`: traced and checked."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfpipe.errors import ConfigError
from tfpipe.fields import OWN_FIELDS
from tfpipe.formats.example_parser import as_weights
from tfpipe.formats.kept import WEIGHT
from tfpipe.sources.graph_digest import graph_digest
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
        changed: The fields that it makes, as against those that it passes on.
        fingerprint: Changes if what it computes does.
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
            if method == "filter":
                made = {"": (output := _as_mask(result))}
            else:
                output = _as_records(result, count_records(records), method)
                made = {name: values for name, values in result.items() if values is not records.get(name)}
            self.changed = made.keys()
            dropped = [] if method == "filter" else sorted({WEIGHT} & records.keys() - output.keys())
            self.fingerprint = " ".join([method, graph_digest(records, made), *dropped])
            return output

        self.graph = tf.function(checked, autograph=False).get_concrete_function(specs, *seed)
        graph = self.graph.graph.as_graph_def()
        nodes = [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]
        if any(node.op.startswith(_STATEFUL_RANDOM) for node in nodes):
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
        """Those that were kept `before` and are still there, and those that it makes."""
        is_pair = OWN_FIELDS.keys() <= self._given.keys()  # Otherwise any field may be the task's own input.
        added = self.changed - (OWN_FIELDS.keys() if is_pair else {*OWN_FIELDS, *self._given} - {WEIGHT})
        return tuple(name for name in self.specs if name in before or name in added)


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
        if name in OWN_FIELDS and (values.dtype != tf.string or values.shape.rank != 1):
            raise ConfigError(
                f"{fix}, and one text in each row of {name!r}. Join words with tf.strings.reduce_join."
            )
        values = as_weights(values, name) if name == WEIGHT else values
        with tf.control_dependencies([tf.debugging.assert_equal(count_records({name: values}), count, fix)]):
            records[name] = tf.identity(values)
    return records
