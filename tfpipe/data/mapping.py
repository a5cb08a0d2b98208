"""A Python function over some fields of each record, for `Source.map_fields`."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from tfpipe.core.errors import ConfigError, suggestion
from tfpipe.files.fields import Texts

# Where a text lies, which is no part of its value.
_BOOKKEEPING = ("span", "doc_idx")


class FieldMapping:
    def __init__(self, function: Callable[[Any], Any], fields: Iterable[str], sequences: bool) -> None:
        self._function, self._sequences = function, sequences
        self.fields = {fields} if isinstance(fields, str) else set(fields)

    def check(self, name: str, records: Iterable[Texts], kept: Collection[str]) -> None:
        """Reads until it has met each of the fields."""
        if wrong := sorted(self.fields.intersection(kept)):
            raise ConfigError(f"map_fields changes texts, and {wrong[0]!r} is a kept field. Use map for it.")
        seen = set[str]()
        for record in records:
            if self.fields <= (seen := seen | _keys(record)):
                return
        field = min(self.fields - seen)
        raise ConfigError(
            f"{name} has no field {field!r}, only {', '.join(sorted(seen))}.{suggestion(field, seen)}"
        )

    def __call__(self, value: Any, is_chosen: bool) -> Any:
        """`is_chosen` is whether the value lies under one of the fields."""
        if isinstance(value, dict):
            return {
                key: self(item, key in self.fields or (is_chosen and key not in _BOOKKEEPING))
                for key, item in value.items()
            }
        if isinstance(value, list):
            is_innermost = value and not any(isinstance(item, list | dict) for item in value)
            if not (self._sequences and is_innermost):
                return [self(item, is_chosen) for item in value]
        return self._function(value) if is_chosen and isinstance(value, list) == self._sequences else value


def _keys(value: Any) -> set[str]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return set(value if isinstance(value, dict) else ()).union(*map(_keys, inner))
