"""A user's `tf.data.Dataset` as a stream."""

import hashlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfpipe.errors import DataError, DataWarning
from tfpipe.fields import OWN_FIELDS, BadRecordError, Field, as_fields, choose_available, recognised
from tfpipe.formats.example import from_any_example
from tfpipe.formats.example_parser import ExampleParser, as_weights, asserted, join_items
from tfpipe.formats.kept import WEIGHT, KeptField, choose_kept
from tfpipe.formats.utf8 import all_utf8
from tfpipe.sources.records import Records
from tfpipe.sources.stream import CHUNK_RECORDS, Epoch, Stream, without_autograph

_SAMPLED_RECORDS = 100
_IGNORE_STATE = 1


class DatasetStream(Stream):
    """A user's Dataset of serialised examples, articles, dicts or pairs, in its own order."""

    name = "the Dataset"

    @without_autograph
    def __init__(self, dataset: tf.data.Dataset, texts: Sequence[Field], kept: Sequence[KeptField]) -> None:
        self._dataset, self._texts, self._kept = dataset, texts, kept
        self.kept = tuple(field.key for field in kept)
        self.is_endless = bool(dataset.cardinality() == tf.data.INFINITE_CARDINALITY)
        try:
            specs = _named(dataset.element_spec)
            if all(spec.shape.rank for spec in specs.values()):
                fix = "Give one record an element: call unbatch(), or join each text's sentences"
                raise BadRecordError(
                    "its elements look like batches, since none of their fields is a scalar", fix
                )
            self._parser = self._example_parser()
            self._names = self._parser.names if self._parser else self._choose(specs)
            self.field_specs = self.chunks(Epoch()).element_spec
            if WEIGHT in specs and WEIGHT not in self._names:
                self._warn(f"its {WEIGHT} is not used. Pass weight_field={WEIGHT!r}")
        except BadRecordError as bad:
            raise DataError(self.name, bad.cause, bad.fix_for_all) from None

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        dataset = self._dataset.shard(epoch.shards, epoch.shard)
        if self._parser:
            return dataset.batch(CHUNK_RECORDS).map(self._parser, num_parallel_calls=2)
        specs = tf.nest.flatten(dataset.element_spec)
        if all(isinstance(spec, tf.TensorSpec) and spec.shape.is_fully_defined() for spec in specs):
            return dataset.batch(CHUNK_RECORDS).map(lambda *element: self._records(_named(_whole(element))))
        # Only here does a function run for each record.
        dataset = dataset.map(lambda *element: self._batchable(_named(_whole(element))))
        return dataset.ragged_batch(CHUNK_RECORDS).map(self._records)

    @property
    def fingerprint(self) -> str:
        """A digest of its structure alone: only reading it all could tell that its content changed."""
        read = {key: name for key, name in self._names.items() if key == WEIGHT or key not in self.kept}
        content = read, int(self._dataset.cardinality()), CHUNK_RECORDS
        return f"a Dataset with digest {hashlib.sha256(repr(content).encode()).hexdigest()[:16]}"

    def _example_parser(self) -> ExampleParser | None:
        spec = self._dataset.element_spec
        if not isinstance(spec, tf.TensorSpec) or spec.dtype != tf.string:
            return None
        sample = list(self._dataset.take(_SAMPLED_RECORDS).as_numpy_iterator())
        if sample and not _starts_again(self._dataset, sample[0]):
            self._warn(f"its generator did not start again, so {len(sample) + 1} records may be lost")
        if not any(from_any_example(payload)[0] for payload in sample):
            return None
        guesses = dict[str, None]()
        parser = ExampleParser(sample, self._texts, self._kept, guesses.setdefault)
        for payload in sample:
            parser.check(payload)
        for guess in guesses:
            self._warn(guess)
        return parser

    def _warn(self, guess: str) -> None:
        warnings.warn(f"{self.name}: {guess}.", DataWarning, stacklevel=2)

    def _choose(self, specs: Mapping[str, tf.TypeSpec]) -> dict[str, str]:
        """With no usual name among them, the fields are for a `map` or a task of the user's own."""
        has_texts = any(field.name for field in self._texts) or recognised(self._texts[:1], specs)
        names = choose_available(self._texts, specs) if has_texts else {}
        for name in names.values():
            if specs[name].dtype != tf.string:
                raise BadRecordError(
                    f"its field {name!r} is {specs[name].dtype.name}, not text", "Give the text"
                )
        if len(names) == 2 and all(specs[name].shape.rank for name in names.values()):
            self._warn("each element's texts are lists, and are joined. If it is a batch, call unbatch()")
        return names | choose_kept(self._kept, specs)

    def _batchable(self, values: Mapping[str, tf.Tensor]) -> Records:
        """A tensor of unknown rank, as `tf.py_function` gives, is taken for a scalar."""
        return {
            name: value if value.shape.rank else tf.ensure_shape(value, [])
            for name, value in values.items()
            if name in self._names.values() or value.shape.rank == 0
        }

    def _records(self, columns: Mapping[str, tf.Tensor]) -> Records:
        """Fields that are not chosen stay, for `filter` and `map` to see, but do not reach the batch."""
        # A map of a text under its old name would have no effect, so a pair of texts has only ours.
        renamed = [self._names[key] for key in OWN_FIELDS] if OWN_FIELDS.keys() <= self._names.keys() else []
        records = {name: values for name, values in columns.items() if name not in renamed}
        records |= {key: columns[name] for key, name in self._names.items()}
        for field in self._texts:
            if field.key in self._names and (items := records[field.key]).shape.rank > 1:
                items = items if isinstance(items, tf.RaggedTensor) else tf.RaggedTensor.from_tensor(items)
                records[field.key] = join_items(items, field, self._names[field.key])
        for key in OWN_FIELDS.keys() & self._names.keys():
            records[key] = asserted(records[key], all_utf8(records[key]), f"An {key} is not valid UTF-8.")
        if WEIGHT in self._names:
            records[WEIGHT] = as_weights(records[WEIGHT], self._names[WEIGHT])
        return records


def _starts_again(dataset: tf.data.Dataset, first: bytes) -> bool:
    """False for a generator that went on where it was. Any other dataset that differs has only reshuffled."""
    if dataset.cardinality() >= 0 or list(dataset.take(1).as_numpy_iterator()) == [first]:
        return True
    variant = tf.data.experimental.to_variant(dataset)
    graph = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=_IGNORE_STATE)
    return b"GeneratorDataset" not in graph.numpy()


def _whole(arguments: tuple[Any, ...]) -> Any:
    return arguments if len(arguments) > 1 else arguments[0]  # `map` unpacks a tuple.


def _named(element: Any) -> dict[str, Any]:
    """The tensors or specs of an element, by name. Nested and sparse ones are left out."""
    element = element._asdict() if hasattr(element, "_asdict") else element
    if not isinstance(element, Mapping):
        element = as_fields(element) if isinstance(element, tuple) else {"article": element}
    usable = tf.Tensor | tf.RaggedTensor | tf.TensorSpec | tf.RaggedTensorSpec
    if not (named := {str(name): value for name, value in element.items() if isinstance(value, usable)}):
        raise BadRecordError("its elements are nested", "Map each to a flat dict, or a pair of texts")
    return named
