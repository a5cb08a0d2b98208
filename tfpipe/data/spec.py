"""The one description of a stream's records."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.data.mapping import FieldMapping
from tfpipe.data.records import Records, Specs
from tfpipe.files.example import from_any_example
from tfpipe.files.fields import ALTERNATIVES, PAIR_KEYS, Field, Texts, text_of
from tfpipe.files.kept import WEIGHT, Kind, Kinds, plain

TEXT_LISTS = tf.RaggedTensorSpec([None, None], tf.string)


@dataclass(frozen=True)
class RecordSpec:
    """What records hold, and how Examples store them. A subclass knows what Python has of them besides.

    Attributes:
        holds: Their kind, for a task to check, such as "tokens".
        tensors: The fields that graph code sees, each with the record axis first.
        texts: Those that are a task's input, the target last. No transform makes kept fields of them.
        kept: Those that travel into the batch.
        features: The feature that stores a field, where that has another name.
        is_opaque: Whether the graph sees them packed, in a form that only a task can read.
        instead_of_map: What to do about that.
        is_source_named: Whether the user chose the first text, and so may mean it without the others.
    """

    holds: str = "records"
    tensors: Specs = dataclasses.field(default_factory=dict)
    texts: tuple[Field, ...] = ()
    kept: tuple[str, ...] = ()
    features: Mapping[str, str] = dataclasses.field(default_factory=dict)
    is_opaque: bool = False
    instead_of_map: str = "Change the files."
    is_source_named: bool = False

    lost_in_a_map = (
        "map cannot change these texts, which the records also have in a form that it does not see."
    )

    @classmethod
    def of_plain(cls, tensors: Specs) -> Self:
        """Describes a user's own stream, which may have a pair of texts, or be mapped to one."""
        texts = Field(PAIR_KEYS[0], "", joint=" "), Field(PAIR_KEYS[1], "")
        return cls(_plain_kind(tensors), tensors, texts)

    @property
    def text_keys(self) -> list[str]:
        return [field.key for field in self.texts]

    @property
    def has_texts(self) -> bool:
        return bool(self.texts) and self.tensors.keys() >= set(self.text_keys)

    @property
    def is_plain(self) -> bool:
        """Whether its tensors alone say what it holds."""
        return not self.is_opaque and self.holds == _plain_kind(self.tensors)

    @property
    def lists_beside(self) -> Specs:
        """The lists of texts that some records have beyond their tensors, and few readers want."""
        return {ALTERNATIVES: TEXT_LISTS}

    @cached_property
    def kinds(self) -> Kinds:
        """The type of each kept field."""
        return {name: self._kind(name) for name in self.kept}

    def with_tensors(self, tensors: Specs, kept: Iterable[str]) -> Self:
        holds = _plain_kind(tensors) if self.is_plain else self.holds
        return replace(self, holds=holds, tensors=tensors, kept=tuple(kept))

    def keeping(self, other: "RecordSpec") -> Self:
        """Returns it with the kept fields of `other` added."""
        return self.with_tensors(
            self.tensors | {name: other.tensors[name] for name in other.kept}, other.kept
        )

    def transformed(self, tensors: Specs, changed: Collection[str]) -> Self:
        """Returns it after a `map`, whose new fields are kept, as are the kept ones that survive."""
        inputs = set(self.text_keys)
        if not self.has_texts:  # Then any field may be the task's input.
            inputs |= self.tensors.keys() - {WEIGHT}
        added = set(changed) - inputs
        return self.with_tensors(tensors, (name for name in tensors if name in self.kept or name in added))

    def outdated_by(self, changed: Collection[str]) -> set[str]:
        """Returns those of `lists_beside` that no longer hold once a `map` has changed these fields."""
        return {ALTERNATIVES} if self.texts and self.texts[-1].key in changed else set()

    def carried(self, record: Texts, changed: Collection[str]) -> Texts:
        """Returns what a record has beyond its tensors, as far as that still holds after a `map`."""
        outdated = self.outdated_by(changed)
        if record.keys() & outdated - {ALTERNATIVES}:
            raise ConfigError(self.lost_in_a_map)
        return {name: record[name] for name in self.lists_beside if name in record and name not in outdated}

    def map_fields(self, mapping: FieldMapping, record: Texts) -> Texts:
        return mapping(record, is_chosen=False)

    def stored(self, kinds: Kinds, features: Mapping[str, str] | None = None) -> Self:
        """Returns it for Examples that have its texts, and kept fields of these `kinds`."""
        every = dict.fromkeys(self.text_keys, Kind("string")) | kinds
        tensors = {
            name: tf.RaggedTensorSpec([None, None], kind.dtype)
            if kind.is_list
            else tf.TensorSpec([None], kind.dtype)
            for name, kind in every.items()
        }
        renamed = {key: name for key, name in (features or {}).items() if name != key}
        return replace(self.with_tensors(tensors, kinds), features=renamed)

    def parse(self, examples: tf.Tensor) -> Records:
        """Reads [n] serialised Examples in the graph."""
        features = {self._feature(name): feature_for(self._kind(name)) for name in self.tensors}
        parsed = tf.io.parse_example(examples, features, name="parse")
        return {name: tf.cast(parsed[self._feature(name)], it.dtype) for name, it in self.tensors.items()}

    def record(self, payload: bytes) -> Texts:
        """Reads one Example in Python. It has been checked before."""
        values, _ = from_any_example(payload)
        record: Texts = {key: text_of(values[self._feature(key)], key) for key in self.text_keys}
        record |= self.beside(values, record)
        kept = self.kinds.items()
        return record | {key: kind.cast(plain(values[self._feature(key)], key)) for key, kind in kept}

    def beside(self, values: Mapping[str, object], record: Texts) -> Texts:
        """Returns what an Example with these `values` stores beyond its tensors."""
        return {}

    def _feature(self, name: str) -> str:
        return self.features.get(name, name)

    def _kind(self, name: str) -> Kind:
        return Kind(self.tensors[name].dtype.name, self.tensors[name].shape.rank > 1)


def _plain_kind(tensors: Specs) -> str:
    return "summaries" if tensors.keys() >= set(PAIR_KEYS) else "records"


def feature_for(kind: Kind) -> Any:
    """How to parse it. An Example has no bool, so those are stored as numbers."""
    dtype = tf.as_dtype("int64" if kind.dtype == "bool" else kind.dtype)
    if kind.is_list:
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    return tf.io.FixedLenFeature([], dtype)
