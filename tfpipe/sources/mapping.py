"""`Source.map_fields`."""

import itertools
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfpipe.errors import ConfigError, suggestion
from tfpipe.sources.blend import Blend
from tfpipe.sources.fields import ALTERNATIVES, OWN_FIELDS, TURNS, Texts
from tfpipe.sources.read import read
from tfpipe.sources.source import Concatenated, Records, Source

# What describes an answer, and is no part of its value.
_BOOKKEEPING = ("span", "doc_idx")


def map_fields(
    source: Source, function: Callable[[Any], Any], fields: Iterable[str], sequences: bool
) -> Source:
    names = {fields} if isinstance(fields, str) else set(fields)
    if isinstance(source, Blend):
        return Blend([map_fields(part, function, names, sequences) for part in source.parts], source.schedule)
    if source.holds == "tokens":
        raise ConfigError("map_fields takes records of text. Write other tokens with tfpipe.write_indexed.")
    if isinstance(source, Concatenated):
        return Concatenated([map_fields(part, function, names, sequences) for part in source.parts])
    missing, seen = set(names), set[str]()
    for record in source:
        seen |= _keys(record)
        if not (missing := names - seen):
            return _Mapped(source, function, names, sequences)
    name = min(missing)
    raise ConfigError(
        f"{source.name} has no field {name!r}, only {', '.join(sorted(seen))}.{suggestion(name, seen)}"
    )


class _Mapped(Source):
    """The function runs when a record is read in Python. The graph reads a copy of its results."""

    def __init__(
        self, source: Source, function: Callable[[Any], Any], fields: set[str], sequences: bool
    ) -> None:
        self._source, self._function, self._fields, self._sequences = source, function, fields, sequences
        self.name, self.holds = source.name, source.holds
        self.skipped, self.errors = source.skipped, source.errors

    def __len__(self) -> int:
        return len(self._source)

    def record(self, number: int) -> Texts:
        record = self._map(self._source.record(number), is_chosen=False)
        if self.holds == "summaries":  # These are the same two texts, in other forms.
            prompts, answers = (name in self._fields for name in OWN_FIELDS)
            for key, chosen in ((TURNS, (prompts, answers)), (ALTERNATIVES, (answers,))):
                if key in record and key not in self._fields:
                    record[key] = list(map(self._map, record[key], itertools.cycle(chosen)))
        return record

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._copy.gather(numbers)

    @cached_property
    def _copy(self) -> Source:
        with tf.init_scope():  # The first use may be inside a traced function.
            return read(iter(self), target_list="sentences")

    def _map(self, value: Any, is_chosen: bool) -> Any:
        if isinstance(value, dict):
            return {
                key: self._map(item, key in self._fields or (is_chosen and key not in _BOOKKEEPING))
                for key, item in value.items()
            }
        if isinstance(value, list):
            is_innermost = value and not any(isinstance(item, list | dict) for item in value)
            if not (self._sequences and is_innermost):
                return [self._map(item, is_chosen) for item in value]
        return self._function(value) if is_chosen and isinstance(value, list) == self._sequences else value


def _keys(value: Any) -> set[str]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return set(value if isinstance(value, dict) else ()).union(*map(_keys, inner))
