"""Python objects as records: a list, a generator, columns, a Hugging Face `Dataset` or a `DataFrame`."""

import itertools
import operator
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from tfpipe.core.errors import ConfigError, DataWarning, Unit
from tfpipe.files.columnar import without_padding
from tfpipe.files.format import Entry
from tfpipe.files.input import Input, first_entries
from tfpipe.files.kept import map_nested
from tfpipe.files.paths import as_paths
from tfpipe.files.wanted import FieldNames, Wanted

_USE_STREAM = "Use tfpipe.stream, which takes any tf.data.Dataset, such as one from Dataset.from_generator."
_SUSPICIOUSLY_MANY = 1_000_000


class Objects(Input):
    """Each is a mapping, or a row of texts."""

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

    def sample(self, wanted: Wanted) -> FieldNames:
        """Samples the first records and holds them, since a generator gives each only once."""
        rest = self._entries(wanted)
        first = list(first_entries(rest))
        self._sampled = iter(first)
        sample = super().sample(wanted)
        self._sampled = itertools.chain(first, rest)
        return sample

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        return self._sampled or self._entries(wanted)

    def _entries(self, wanted: Wanted) -> Iterator[Entry]:
        for number, item in enumerate(self._objects, 1):
            if number == _SUSPICIOUSLY_MANY and self._may_be_endless:
                self.announce(f"it has given {number:,} records. If it never ends, use tfpipe.stream")
            if isinstance(item, Mapping):
                yield Entry(number, fields={str(name): value for name, value in item.items()})
            elif isinstance(item, list | tuple):
                yield Entry(number, fields=wanted.name_items(item))
            else:
                yield Entry(number, problem=f"it is {item!r:.40}, not a dict or a pair of texts")


def rows_of(given: Any) -> Iterator[Any]:
    """Gives one item for each record: a dict for a row of any table, and any other item as it is."""
    if hasattr(given, "itertuples"):
        rows = (map(_from_pandas, row) for row in given.itertuples(False))
        return (dict(zip(given.columns, row, strict=True)) for row in rows)
    if isinstance(given, Mapping):
        return _rows_of_columns(given)
    if hasattr(given, "column_names"):  # Hugging Face's, made by Arrow.
        return ({column: without_padding(cell) for column, cell in row.items()} for row in given)
    return (item._asdict() if hasattr(item, "_asdict") else item for item in given)


def objects_or_paths(given: Any) -> Objects | list[str]:
    """Tells records from paths by the first item. Records must end."""
    name = f"the {type(given).__name__}"
    if hasattr(given, "element_spec"):
        raise ConfigError(f"tfpipe.read takes no tf.data.Dataset.\n{_USE_STREAM}")
    if is_endless(given):
        raise ConfigError(f"tfpipe.read counts its records, and {name} never ends.\n{_USE_STREAM}")
    is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    rest = rows_of([given] if is_one else given)
    first = list(itertools.islice(rest, 1))
    is_table = isinstance(given, Mapping) or hasattr(given, "itertuples") or hasattr(given, "column_names")
    if is_table or (first and isinstance(first[0], Mapping | list | tuple)):
        return Objects(itertools.chain(first, rest), name, not isinstance(given, Sized))
    if not (paths := as_paths([*first, *rest])):
        raise ConfigError(
            f"Expected a path, a glob, a folder, a list of them, or records, not {given!r:.80}."
        )
    return paths


def is_endless(given: object) -> bool:
    """Whether it is known never to end. Of a generator, nothing is known."""
    if isinstance(given, itertools.repeat):
        return operator.length_hint(given, -1) < 0
    return isinstance(given, itertools.count | itertools.cycle) or getattr(given, "is_endless", None) is True


def _from_pandas(cell: Any) -> Any:
    """A cell that is an array came from Arrow. pandas makes floats of integers with nulls among them."""
    if getattr(cell, "dtype", None) != "O":
        return cell
    return map_nested(_whole_if_it_can_be, without_padding(cell))


def _whole_if_it_can_be(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _rows_of_columns(columns: Mapping[str, Any]) -> Iterator[dict[str, object]]:
    if any(hasattr(column, "column_names") for column in columns.values()):
        raise ConfigError(f"Choose one split, as in dataset[{next(iter(columns))!r}].")
    is_column = [isinstance(column, Sized) and not isinstance(column, str) for column in columns.values()]
    if not all(is_column) or len(set(map(len, columns.values()))) != 1:
        raise ConfigError(
            "A dict must hold a list for each field, all of one length. Or give a list of dicts."
        )
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
