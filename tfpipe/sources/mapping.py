"""A Python function over some fields of each record, for `Source.map_fields`."""

import itertools
import json
from collections.abc import Callable, Collection, Iterable
from typing import Any

from tfpipe.errors import ConfigError, suggestion
from tfpipe.fields import ALTERNATIVES, CHAT, OWN_FIELDS, TURNS, Texts
from tfpipe.formats.scan import ReadOptions, Scan
from tfpipe.sources.example_files import ExampleFiles
from tfpipe.sources.indexing import index

# What describes an answer, and is no part of its value.
_BOOKKEEPING = ("span", "doc_idx")


class FieldMapping:
    def __init__(self, function: Callable[[Any], Any], fields: Iterable[str], sequences: bool) -> None:
        self._function, self._sequences = function, sequences
        self._fields = {fields} if isinstance(fields, str) else set(fields)

    def check(self, name: str, records: Iterable[Texts], kept: Collection[str]) -> None:
        """Reads until it has met each of the fields."""
        for field in sorted(self._fields.intersection(kept)):
            raise ConfigError(f"map_fields changes texts, and {field!r} is a kept field. Use map for it.")
        seen = set[str]()
        for record in records:
            if self._fields <= (seen := seen | _keys(record)):
                return
        field = min(self._fields - seen)
        raise ConfigError(
            f"{name} has no field {field!r}, only {', '.join(sorted(seen))}.{suggestion(field, seen)}"
        )

    def __call__(self, record: Texts) -> Texts:
        record = self._map(record, is_chosen=False)
        if OWN_FIELDS.keys() <= record.keys():  # These are the same two texts, in other forms.
            prompts, answers = (name in self._fields for name in OWN_FIELDS)
            for key, chosen in ((TURNS, (prompts, answers)), (ALTERNATIVES, (answers,))):
                if key in record and key not in self._fields:
                    record[key] = list(map(self._map, record[key], itertools.cycle(chosen)))
            if CHAT in record:
                for message in (messages := json.loads(record[CHAT][0])):
                    is_chosen = answers if message["role"] == "assistant" else prompts
                    message["content"] = self._map(message["content"], is_chosen)
                record[CHAT][0] = json.dumps(messages, ensure_ascii=False)
        return record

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


def graph_copy(records: Iterable[Texts]) -> ExampleFiles:
    """Their texts, in the cache."""
    (copy,) = index(Scan(records, ReadOptions(target_list="sentences")))
    return copy


def _keys(value: Any) -> set[str]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return set(value if isinstance(value, dict) else ()).union(*map(_keys, inner))
