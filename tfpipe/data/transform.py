"""A user's function of many records at once, for `filter`, `map` and `random_map`: traced and checked."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.data.example_parser import as_weights
from tfpipe.data.graph_digest import graph_digest
from tfpipe.data.records import Records, count_records, select_rows
from tfpipe.data.spec import RecordSpec
from tfpipe.files.kept import WEIGHT

_STATEFUL_RANDOM = ("Random", "Multinomial", "TruncatedNormal", "ParameterizedTruncatedNormal")


class Transform:
    """Takes records, and gives records.

    Args:
        method: "filter", "map" or "random_map".
        function: The user's.
        given: Describes the records that it will be given.

    Attributes:
        graph: `function` itself, as a graph function.
        spec: Describes the records that it gives.
        changed: The fields that it makes, as against those that it passes on.
        fingerprint: Changes if what it computes does.
    """

    def __init__(self, method: str, function: Callable[..., Any], given: RecordSpec) -> None:
        self.method, specs = method, given.tensors
        seed = [tf.TensorSpec([2], tf.int64)] if method == "random_map" else []

        def traced(records: Records, *seed: tf.Tensor) -> Any:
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
                output = _as_records(result, count_records(records), method, given.text_keys)
                made = {name: values for name, values in result.items() if values is not records.get(name)}
            self.changed = made.keys()
            dropped = [] if method == "filter" else sorted({WEIGHT} & records.keys() - output.keys())
            self.fingerprint = " ".join([method, graph_digest(records, made), *dropped])
            return output

        self.graph = tf.function(traced, autograph=False).get_concrete_function(specs, *seed)
        if any(name.startswith(_STATEFUL_RANDOM) for name in _operations(self.graph.graph)):
            raise ConfigError(
                f"The function given to {method} draws random numbers that a resumed run cannot repeat.\n"
                "Use random_map(lambda records, seed: ...), and give its seed to tf.random.stateless_*."
            )
        outputs = self.graph.structured_outputs
        made = specs if method == "filter" else tf.nest.map_structure(tf.type_spec_from_value, outputs)
        self.spec = given.transformed(made, () if method == "filter" else self.changed)

    def __call__(self, records: Records, seed: tf.Tensor | None = None) -> Records:
        if self.method == "filter":
            return select_rows(records, self.graph(records))
        return self.graph(records, seed) if self.method == "random_map" else self.graph(records)


def _operations(graph: tf.Graph) -> set[str]:
    """Returns the kinds of operation in a graph and in the functions that it calls."""
    whole = graph.as_graph_def()
    return {
        node.op for nodes in (whole.node, *(it.node_def for it in whole.library.function)) for node in nodes
    }


def _as_mask(result: Any) -> tf.Tensor:
    if not isinstance(result, tf.Tensor) or result.dtype != tf.bool or result.shape.rank not in (1, None):
        raise ConfigError(
            f"filter's function gets many records at once, and must give [n] bool, not {result!r:.80}."
        )
    return tf.ensure_shape(result, [None])


def _as_records(result: Any, count: tf.Tensor, method: str, texts: Collection[str]) -> Records:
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
        if name in texts and (values.dtype != tf.string or values.shape.rank != 1):
            raise ConfigError(
                f"{fix}, and one text in each row of {name!r}. Join words with tf.strings.reduce_join."
            )
        values = as_weights(values, name) if name == WEIGHT else values
        with tf.control_dependencies([tf.debugging.assert_equal(count_records({name: values}), count, fix)]):
            records[name] = tf.identity(values)
    return records
