"""A user's `tf.data.Dataset` as a stream."""

import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataError, DataWarning
from tfpipe.data.example_parser import (
    ExampleParser,
    all_utf8,
    as_weights,
    asserted,
    join_items,
    references_in,
)
from tfpipe.data.first_pass import FirstPass
from tfpipe.data.records import Records, as_dicts
from tfpipe.data.spec import RecordSpec
from tfpipe.data.stream import CHUNK_RECORDS, Chunk, Epoch, Stream, without_autograph
from tfpipe.files.example import from_any_example
from tfpipe.files.fields import ALTERNATIVES, BadRecordError, choose_available, recognised
from tfpipe.files.kept import WEIGHT, KeptField, choose_kept
from tfpipe.files.wanted import Wanted

_SAMPLED_RECORDS = 100
_REPEAT = (
    "Leave the shuffling to the loader, or give shuffle a seed and reshuffle_each_iteration=False, "
    "list_files shuffle=False, and from_generator a function that starts anew."
)


class DatasetStream(Stream):
    """A user's Dataset of serialised examples, texts, dicts or pairs, in its own order."""

    name = "the Dataset"
    seeks = False

    @without_autograph
    def __init__(self, dataset: tf.data.Dataset, wanted: Wanted, spec: RecordSpec) -> None:
        self._dataset, self._wanted, self._texts = dataset, wanted, wanted.texts
        self._first_pass: FirstPass | None = None
        self._repeats, self._beside = False, spec.lists_beside
        self.is_endless = bool(dataset.cardinality() == tf.data.INFINITE_CARDINALITY)
        try:
            specs = self._named(dataset.element_spec)
            if all(spec.shape.rank for spec in specs.values()):
                fix = "Give one record an element: call unbatch(), or join each text's sentences"
                raise BadRecordError(
                    "its elements look like batches, since none of their fields is a scalar", fix
                )
            if WEIGHT in specs and all(field.key != WEIGHT for field in wanted.kept):
                self._wanted = replace(
                    wanted, kept=(*wanted.kept, KeptField(WEIGHT, "--weight-field", WEIGHT))
                )
            self._parser = self._example_parser()
            self._names = self._parser.names if self._parser else self._choose(specs)
            tensors = self._chunks_of(dataset, with_references=False).element_spec
            self.spec = spec.with_tensors(tensors, (it.key for it in self._wanted.kept))
        except BadRecordError as bad:
            raise DataError(self.name, bad.cause, bad.fix_for_all) from None

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        """A place counts the elements before it, of all ranks."""
        if epoch.is_a_look:
            dataset = self._head()
        else:
            dataset = self._first_pass.or_else(self._dataset) if self._first_pass else self._dataset
        stride = CHUNK_RECORDS * epoch.shards
        chunks = self._chunks_of(dataset.shard(epoch.shards, epoch.shard), epoch.with_references)
        placed = chunks.enumerate().map(lambda at, records: Chunk(tf.stack([at * stride, 0, 0]), records))
        return epoch.skip(placed, epoch.start[0] // stride)

    def require_repeatable(self, user: str) -> None:
        if self._repeats:
            return
        if self._first_digest != self._digest_of_first() or _is_shuffled_anew(self._dataset):
            raise ConfigError(
                f"The Dataset does not give the same records each time, so {user} would repeat some and lose "
                f"others.\n{_REPEAT}"
            )
        self._repeats, self._first_pass = True, None

    @property
    def fingerprint(self) -> str:
        """A digest of its structure and its first records: only reading it all could tell more."""
        read = {key: name for key, name in self._names.items() if key == WEIGHT or key not in self.kept}
        content = read, int(self._dataset.cardinality()), CHUNK_RECORDS, self._first_digest
        return f"a Dataset with digest {hashlib.sha256(repr(content).encode()).hexdigest()[:16]}"

    @cached_property
    def _first_digest(self) -> str:
        return self._digest_of_first()

    @without_autograph
    def _digest_of_first(self) -> str:
        chunks = self._chunks_of(self._dataset.take(CHUNK_RECORDS), with_references=False)
        read = [name for name in self.fields if name == WEIGHT or name not in self.kept]
        keys = self.spec.text_keys
        texts = [name for name in read if name in (*keys, WEIGHT)] if keys[0] in read else read
        first = [
            record for chunk in chunks for record in as_dicts({name: chunk[name] for name in sorted(texts)})
        ]
        return hashlib.sha256(repr(first).encode()).hexdigest()

    def _head(self) -> tf.data.Dataset:
        if self._repeats or self._dataset.cardinality() >= 0:
            return self._dataset
        # It may be unable to start again.
        self._first_pass = self._first_pass or FirstPass(self._dataset, CHUNK_RECORDS)
        return self._first_pass.head

    def _chunks_of(self, dataset: tf.data.Dataset, with_references: bool) -> tf.data.Dataset:
        if parser := self._parser:
            return dataset.batch(CHUNK_RECORDS).map(lambda examples: parser(examples, with_references), 2)
        specs = tf.nest.flatten(dataset.element_spec)
        if all(isinstance(spec, tf.TensorSpec) and spec.shape.is_fully_defined() for spec in specs):
            chunks = dataset.batch(CHUNK_RECORDS).map(lambda *element: self._named(_whole(element)))
        else:  # Only here does a function run for each record.
            dataset = dataset.map(lambda *element: self._batchable(self._named(_whole(element))))
            chunks = dataset.ragged_batch(CHUNK_RECORDS)
        return chunks.map(lambda columns: self._records(columns, with_references))

    def _example_parser(self) -> ExampleParser | None:
        spec = self._dataset.element_spec
        if not isinstance(spec, tf.TensorSpec) or spec.dtype != tf.string:
            return None
        sample = list(self._head().take(_SAMPLED_RECORDS).as_numpy_iterator())
        if not any(from_any_example(payload)[0] for payload in sample):
            return None
        guesses = dict[str, None]()
        parser = ExampleParser(sample, self._wanted, guesses.setdefault, self._beside)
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
        return names | choose_kept(self._wanted.kept, specs)

    def _named(self, element: Any) -> dict[str, Any]:
        """The tensors or specs of an element, by name. Nested and sparse ones are left out."""
        element = element._asdict() if hasattr(element, "_asdict") else element
        if isinstance(element, tuple) and len(element) == 3 and _is_weight(element[2]):  # As Keras has it.
            element = self._wanted.name_items(element[:2]) | {WEIGHT: element[2]}
        if not isinstance(element, Mapping):
            element = (
                self._wanted.name_items(element)
                if isinstance(element, tuple)
                else {self._texts[0].key: element}
            )
        usable = tf.Tensor | tf.RaggedTensor | tf.TensorSpec | tf.RaggedTensorSpec
        if not (named := {str(name): value for name, value in element.items() if isinstance(value, usable)}):
            raise BadRecordError("its elements are nested", "Map each to a flat dict, or a pair of texts")
        return named

    def _batchable(self, values: Mapping[str, tf.Tensor]) -> Records:
        """A tensor of unknown rank, as `tf.py_function` gives, is taken for a scalar."""
        return {
            name: value if value.shape.rank else tf.ensure_shape(value, [])
            for name, value in values.items()
            if name in self._names.values() or value.shape.rank == 0
        }

    def _records(self, columns: Mapping[str, tf.Tensor], with_references: bool) -> Records:
        """Fields that are not chosen stay, for `filter` and `map` to see, but do not reach the batch."""
        # A map of a text under its old name would have no effect, so a pair of texts has only ours.
        keys = [field.key for field in self._texts if field.key in self._names]
        renamed = [self._names[key] for key in keys] if len(keys) == len(self._texts) else []
        records = {name: values for name, values in columns.items() if name not in renamed}
        records |= {key: columns[name] for key, name in self._names.items()}
        for field in self._texts:
            if field.key in self._names and (items := records[field.key]).shape.rank > 1:
                items = items if isinstance(items, tf.RaggedTensor) else tf.RaggedTensor.from_tensor(items)
                records[field.key] = join_items(items, field, self._names[field.key])
                if with_references and field.meaning_of_lists(self._names[field.key]) == "references":
                    records[ALTERNATIVES] = references_in(items)[:, 1:]
        for key in keys:
            records[key] = asserted(records[key], all_utf8(records[key]), f"An {key} is not valid UTF-8.")
        if WEIGHT in self._names:
            records[WEIGHT] = as_weights(records[WEIGHT], self._names[WEIGHT])
        return records


def _is_shuffled_anew(dataset: tf.data.Dataset) -> bool:
    """Two passes may start alike all the same, as when there is no seed. No public API tells."""
    is_anew = hasattr(dataset, "_reshuffle_each_iteration") and (
        dataset._reshuffle_each_iteration or not (dataset._seed or dataset._seed2)
    )
    return bool(is_anew) or any(map(_is_shuffled_anew, dataset._inputs()))


def _whole(arguments: tuple[Any, ...]) -> Any:
    return arguments if len(arguments) > 1 else arguments[0]  # `map` unpacks a tuple.


def _is_weight(part: Any) -> bool:
    return isinstance(part, tf.Tensor | tf.TensorSpec) and part.dtype.is_floating
