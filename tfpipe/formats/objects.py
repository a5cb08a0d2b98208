"""Records that are Python objects: a list, a generator, a Hugging Face `Dataset` or a `DataFrame`."""

import dis
import itertools
import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from types import GeneratorType
from typing import Any

import tensorflow as tf

from tfpipe.conversation import map_nested
from tfpipe.errors import ConfigError, DataWarning, Unit
from tfpipe.fields import Field, as_fields
from tfpipe.formats.choice import Sample
from tfpipe.formats.columnar import without_padding
from tfpipe.formats.format import Entry
from tfpipe.formats.input import Input, first_entries
from tfpipe.formats.kept import KeptField

_USE_STREAM = "Use tfpipe.stream, which takes any tf.data.Dataset, such as one from Dataset.from_generator."
_SUSPICIOUSLY_MANY = 1_000_000


class Objects(Input):
    """Each is a mapping, or a pair of an article and its abstract."""

    def __init__(self, objects: Iterable[object], name: str, may_be_endless: bool = False) -> None:
        super().__init__(name, [])
        self._objects, self._may_be_endless = objects, may_be_endless
        self._guesses: set[str] = set()
        self._sampled: Iterator[Entry] | None = None

    @property
    def unit(self) -> Unit:
        return "record"

    @property
    def kind(self) -> str:
        return "objects"

    def announce(self, guess: str) -> None:
        if guess not in self._guesses:
            self._guesses.add(guess)
            warnings.warn(f"{self.name}: {guess}.", DataWarning, stacklevel=2)

    def sample(self, fields: Sequence[Field]) -> Sample:
        """Samples the first records and holds them, since a generator gives each only once."""
        rest = self._entries()
        first = list(first_entries(rest))
        self._sampled = iter(first)
        sample = super().sample(fields)
        self._sampled = itertools.chain(first, rest)
        return sample

    def entries(self, fields: Sequence[Field], kept: Sequence[KeptField]) -> Iterator[Entry]:
        return self._sampled or self._entries()

    def _entries(self) -> Iterator[Entry]:
        for number, item in enumerate(self._objects, 1):
            if number == _SUSPICIOUSLY_MANY and self._may_be_endless:
                self.announce(f"it has given {number:,} records. If it never ends, use tfpipe.stream")
            if hasattr(item, "_asdict"):
                item = item._asdict()
            if isinstance(item, Mapping):
                yield Entry(number, fields={str(name): value for name, value in item.items()})
            elif isinstance(item, list | tuple):
                yield Entry(number, fields=as_fields(item))
            else:
                yield Entry(number, problem=f"it is {item!r:.40}, not a dict or a pair of texts")


def objects_or_paths(given: Any) -> Objects | list[str]:
    """Tells records from paths by the first item."""
    name = f"the {type(given).__name__}"
    if isinstance(given, tf.data.Dataset) or _never_ends(given):
        what = (
            "takes no tf.data.Dataset"
            if isinstance(given, tf.data.Dataset)
            else f"counts its records, and {name} never ends"
        )
        raise ConfigError(f"tfpipe.read {what}.\n{_USE_STREAM}")
    if isinstance(given, str | os.PathLike):
        given = [given]
    elif hasattr(given, "itertuples"):
        rows = (map(_from_pandas, row) for row in given.itertuples(False))
        return Objects((dict(zip(given.columns, row, strict=True)) for row in rows), name)
    elif hasattr(given, "column_names") and not isinstance(given, Mapping):  # Hugging Face's, made by Arrow.
        records = ({column: without_padding(cell) for column, cell in row.items()} for row in given)
        return Objects(records, name, not isinstance(given, Sized))
    elif isinstance(given, Mapping):
        return Objects(_rows_of_columns(given), name)
    rest = iter(given) if isinstance(given, Iterable) and not isinstance(given, bytes) else iter([given])
    first = list(itertools.islice(rest, 1))
    if first and isinstance(first[0], Mapping | list | tuple):
        return Objects(itertools.chain(first, rest), name, not isinstance(given, Sized))
    paths = [*first, *rest]
    if not paths or not all(isinstance(path, str | os.PathLike) and path != "" for path in paths):
        raise ConfigError(
            f"Expected a path, a glob, a folder, a list of them, or records, not {given!r:.80}."
        )
    return [os.fspath(path) for path in paths]


def _from_pandas(cell: Any) -> Any:
    """A cell that is an array came from Arrow. pandas makes floats of integers with nulls among them."""
    if getattr(cell, "dtype", None) != "O":
        return cell
    return map_nested(_whole_if_it_can_be, without_padding(cell))


def _whole_if_it_can_be(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _never_ends(given: object) -> bool:
    """True only where that is certain: for an endless stream, `itertools.cycle`, or `while True: yield`."""
    if isinstance(given, itertools.repeat):
        return operator.length_hint(given, -1) < 0
    if isinstance(given, GeneratorType) and given.gi_frame:
        can_return = any(
            step.opname in ("RETURN_VALUE", "RETURN_CONST") for step in dis.Bytecode(given.gi_code)
        )
        return not can_return or _never_ends(
            given.gi_frame.f_locals.get(".0")
        )  # What an expression loops over.
    return isinstance(given, itertools.count | itertools.cycle) or getattr(given, "is_endless", None) is True


def _rows_of_columns(columns: Mapping[str, Any]) -> Iterator[dict[str, object]]:
    if any(hasattr(column, "column_names") for column in columns.values()):
        raise ConfigError(f"Choose one split, as in dataset[{next(iter(columns))!r}].")
    is_column = [isinstance(column, Sized) and not isinstance(column, str) for column in columns.values()]
    if not all(is_column) or len(set(map(len, columns.values()))) != 1:
        raise ConfigError(
            "A dict must hold a list for each field, all of one length. Or give a list of dicts."
        )
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
