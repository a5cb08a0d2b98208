"""Records that are Python objects: a list, a generator, a Hugging Face `Dataset` or a `DataFrame`."""

import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

from tfpipe.errors import ConfigError, DataWarning, Unit
from tfpipe.sources.fields import Field, as_fields
from tfpipe.sources.format import Entry
from tfpipe.sources.input import Input


class Objects(Input):
    """Each is a mapping, or a pair of an article and its abstract."""

    def __init__(self, objects: Iterable[object], name: str) -> None:
        super().__init__(name, [])
        self._objects = objects
        self._guesses: set[str] = set()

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

    def entries(self, fields: Sequence[Field]) -> Iterator[Entry]:
        for number, item in enumerate(self._objects, 1):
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
    if isinstance(given, str | os.PathLike):
        given = [given]
    elif hasattr(given, "itertuples"):
        return Objects((dict(zip(given.columns, row, strict=True)) for row in given.itertuples(False)), name)
    elif isinstance(given, Mapping):
        return Objects(_rows_of_columns(given), name)
    rest = iter(given) if isinstance(given, Iterable) and not isinstance(given, bytes) else iter([given])
    first = list(itertools.islice(rest, 1))
    if first and isinstance(first[0], Mapping | list | tuple):
        return Objects(itertools.chain(first, rest), name)
    paths = [*first, *rest]
    if not paths or not all(isinstance(path, str | os.PathLike) and path != "" for path in paths):
        raise ConfigError(
            f"Expected a path, a glob, a folder, a list of them, or records, not {given!r:.80}."
        )
    return [os.fspath(path) for path in paths]


def _rows_of_columns(columns: Mapping[str, Any]) -> Iterator[dict[str, object]]:
    if any(hasattr(column, "column_names") for column in columns.values()):
        raise ConfigError(f"Choose one split, as in dataset[{next(iter(columns))!r}].")
    is_column = [isinstance(column, Sized) and not isinstance(column, str) for column in columns.values()]
    if not all(is_column) or len(set(map(len, columns.values()))) != 1:
        raise ConfigError(
            "A dict must hold a list for each field, all of one length. Or give a list of dicts."
        )
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
