"""The fields that travel with a record besides its texts: those of `keep=`, and its weight."""

import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import EXAMPLE_MASK, SAMPLE_WEIGHT
from tfpipe.files.fields import ALTERNATIVES, BadRecordError, Field, Texts, choose, text_of

WEIGHT = SAMPLE_WEIGHT.name

_RESERVED = (ALTERNATIVES, WEIGHT, EXAMPLE_MASK.name)
_DTYPES = {bool: "bool", int: "int64", float: "float32", str: "string", bytes: "string"}
_WIDENING = ("bool", "int64", "float32", "string")  # Each can stand for all before it.
_MAX_FLOAT = float(np.finfo(np.float32).max)


class Number(str):
    """A number of JSON's, as it was spelled: text if it is a title, and a number if it is kept."""

    __slots__ = ()


class Kind(NamedTuple):
    """The type of a kept field."""

    dtype: str
    is_list: bool = False

    @classmethod
    def of(cls, value: object) -> "Kind":
        if isinstance(value, list):
            return cls.holding([cls("bool", True), *map(cls.of, value)])
        return cls(_DTYPES[type(value)])

    @classmethod
    def holding(cls, kinds: Collection["Kind"]) -> "Kind":
        """The narrowest that holds the values of all these."""
        dtype = max((kind.dtype for kind in kinds), key=_WIDENING.index)
        return cls(dtype, any(kind.is_list for kind in kinds))

    def __str__(self) -> str:
        return f"a list of {self.dtype}" if self.is_list else f"one {self.dtype}"

    def cast(self, value: Any) -> Any:
        """A value of this kind or a narrower one, as this kind."""
        items = [self._cast_item(item) for item in (value if isinstance(value, list) else [value])]
        return items if self.is_list else items[0]

    def _cast_item(self, item: Any) -> Any:
        if self.dtype == "string":
            return item if isinstance(item, bytes) else str(item)
        return {"bool": bool, "int64": int, "float32": float}[self.dtype](item)


Kinds = dict[str, Kind]


class KindsSeen:
    """The kinds of value that each kept field has had. JSON may write 1 in one record and 0.5 in the next."""

    def __init__(self, pairs: Iterable[Sequence[Any]] = ()) -> None:
        """Starts from these (key, kind) `pairs`, which may have been through JSON."""
        self.pairs = {(key, Kind(*kind)) for key, kind in pairs}

    def add(self, record: Texts, keys: Iterable[str]) -> None:
        self.pairs.update((key, Kind.of(record[key])) for key in keys)

    def widest(self) -> Kinds:
        keys = sorted({key for key, _ in self.pairs})
        return {key: Kind.holding([kind for other, kind in self.pairs if other == key]) for key in keys}

    def fit(self, kinds: Kinds) -> bool:
        """Whether all were stored in the types of `kinds`, so that nothing needs a cast."""
        return all(kind.dtype == kinds[key].dtype for key, kind in self.pairs)


@dataclass(frozen=True)
class KeptField(Field):
    """A field whose values keep their own type."""

    def value(self, values: Mapping[str, object], name: str) -> Any:
        if name not in values:
            raise self.missing(name, values)
        value = plain(values[name], name)
        return _weight(value, name) if self.key == WEIGHT else value


def kept_fields(keep: Any, weight_field: Any, taken: Iterable[str]) -> tuple[KeptField, ...]:
    """Checks the arguments `keep` and `weight_field`. `taken` are the keys that records have in any case."""
    names = kept_names(keep)
    if wrong := sorted({*_RESERVED, *taken}.intersection(names)):
        fix = "Give it as weight_field." if wrong[0] == WEIGHT else "Leave it out, or rename the field."
        raise ConfigError(f"{wrong[0]!r} cannot be kept, since tfpipe uses that name itself.\n{fix}")
    if not isinstance(weight_field, str | int | None):
        raise ConfigError(f"weight_field is the name of a field, not {weight_field!r}.")
    weight = [] if weight_field is None else [KeptField(WEIGHT, "--weight-field", str(weight_field))]
    return (*(KeptField(name, "--keep", name) for name in names), *weight)


def kept_names(keep: Any) -> tuple[str, ...]:
    names = [keep] if isinstance(keep, str) or not isinstance(keep, Iterable | None) else list(keep or ())
    if not all(isinstance(name, str) and name for name in names):
        raise ConfigError(f"keep takes the names of fields, not {keep!r:.60}.")
    return tuple(dict.fromkeys(names))


def kept_arguments(kept: Collection[str]) -> dict[str, Any]:
    """The `keep` and `weight_field` that read these keys again, from records that we have read or written."""
    return {
        "keep": [name for name in kept if name != WEIGHT],
        "weight_field": WEIGHT if WEIGHT in kept else None,
    }


def choose_kept(fields: Iterable[KeptField], present: Collection[str]) -> dict[str, str]:
    """For each key, the name that holds it. One name may serve several."""
    return {field.key: choose([field], present)[field.key] for field in fields}


def read_kept(fields: Iterable[KeptField], names: Mapping[str, str], values: Mapping[str, object]) -> Texts:
    return {field.key: field.value(values, names[field.key]) for field in fields}


def cast(record: Texts, kinds: Kinds) -> Texts:
    return record | {key: kind.cast(record[key]) for key, kind in kinds.items()}


def plain(value: Any, name: str) -> Any:
    """Any format's value as a bool, an int, a float, text or bytes, or a list of those."""
    if hasattr(value, "DESCRIPTOR"):  # An Example's numbers, which are always a list.
        numbers = [
            _shortest(number) if isinstance(number, float) else number
            for number in getattr(value, "value", ())
        ]
        return numbers[0] if len(numbers) == 1 else numbers
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        return _scalar(value, name)
    steps = (plain(item, name) if hasattr(item, "DESCRIPTOR") else _scalar(item, name) for item in value)
    return [item for step in steps for item in (step if isinstance(step, list) else [step])]


def with_numbers(value: Any) -> Any:
    """JSON's numbers are read as their spelling. This makes numbers of all those in a value."""
    return map_nested(lambda item: json.loads(item) if isinstance(item, Number) else item, value)


def _scalar(value: Any, name: str) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Number):
        if not value.removeprefix("-").isdigit():
            return float(value)
        value = int(value) if len(value) <= len(str(-(2**63))) else str(value)
    if isinstance(value, bytes):
        return text if (text := value.decode(errors="ignore")).encode() == value else value
    if type(value) is int and not -(2**63) <= value < 2**63:
        return str(value)
    if isinstance(value, str):
        return text_of(value, name)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if type(value) not in _DTYPES:
        what = "null" if value is None else f"of type {type(value).__name__}"
        fix = "Make it text, a number or a list of them"
        raise BadRecordError(f"its field {name!r} is {what}, which cannot be kept", fix)
    return value


def _weight(value: Any, name: str) -> float:
    try:
        weight = float(value)
    except (TypeError, ValueError):
        weight = math.nan
    if not 0 <= weight <= _MAX_FLOAT:
        fix = "Give each record a weight such as 1 or 0.5"
        raise BadRecordError(f"its weight, {name!r}, is {value!r:.40}, not a number from 0 up", fix)
    return weight


def _shortest(number: float) -> float:
    """0.1, where float32 has made 0.10000000149 of it."""
    return float(str(np.float32(number)))


def map_nested(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies a function to each key and plain value in some JSON."""
    if isinstance(value, dict):
        return {function(key): map_nested(function, item) for key, item in value.items()}
    return [map_nested(function, item) for item in value] if isinstance(value, list) else function(value)
