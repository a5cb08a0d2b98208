"""What is read of each record. It is chosen once, so that every file gives the same kind of text."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from tfpipe.files.fields import (
    ALTERNATIVES,
    BadRecordError,
    Field,
    Texts,
    UnclearFieldsError,
    choose,
    plain_name,
)
from tfpipe.files.kept import KeptField

SAMPLED_RECORDS = 100
SAMPLED_FILES, SAMPLED_REMOTE_FILES = 16, 3

FieldNames = Sequence[Collection[str]]  # The names in each of an input's first records.
T = TypeVar("T")


@dataclass(frozen=True)
class Wanted:
    """The fields to read. A subclass can also know layouts whose texts are not simply fields."""

    texts: tuple[Field, ...]
    kept: tuple[KeptField, ...] = ()

    def choose(self, values: Mapping[str, object]) -> dict[str, str]:
        """Returns the name that holds each text, going by one record."""
        return choose(self.texts, values)

    def settled(self, samples: Sequence[FieldNames]) -> Self:
        """Chooses a name for each text that has none, from the first records of a few inputs."""
        return replace(self, texts=settle(self.texts, samples))

    def doubt(self, names: Mapping[str, str], values: Mapping[str, object]) -> str | None:
        """Returns a warning, if the chosen `names` look wrong."""
        return None

    def read(
        self, names: Mapping[str, str], values: Mapping[str, object], announce: Callable[[str], None]
    ) -> Texts:
        texts: Texts = {}
        for field in self.texts:
            read = field.read(values, names[field.key], announce)
            if ALTERNATIVES in texts:
                read[ALTERNATIVES] = [*texts[ALTERNATIVES], *read.get(ALTERNATIVES, ())]
            texts |= read
        return texts

    def layout_of(self, values: Mapping[str, object]) -> Callable[[], Texts] | None:
        """Returns what reads a record of such a layout, or None if its texts are fields."""
        return None

    def is_one_record(self, values: Mapping[str, object]) -> bool:
        """Whether a JSON object is a record, though a list of objects in it could pass for the records."""
        return False

    def further_columns(self, names: Sequence[str]) -> Collection[str]:
        """Returns those of a table's columns that it may read besides its fields."""
        return ()

    def name_items(self, row: Sequence[object]) -> dict[str, object]:
        """Names the items of a row that has no names."""
        return {str(number): item for number, item in enumerate(row, 1)}


def sampled_files(files: Sequence[T], most: int = SAMPLED_FILES) -> list[T]:
    """A few, from the first to the last."""
    places = {(len(files) - 1) * step // (most - 1) for step in range(most)}
    return [files[at] for at in sorted(places)] if files else []


def settle(fields: Sequence[Field], samples: Sequence[FieldNames]) -> tuple[Field, ...]:
    """Gives each field that has no name the best one that any sampled record offers.

    A file that lacks it may use a synonym, as `highlights` is of `summary`. But a name that some file has
    beside the chosen one is no synonym. Nor is a title, unless its file shares no usual name with the others.
    """
    choices: list[dict[str, str]] = []
    for names, times in Counter(tuple(names) for sample in samples for names in sample).items():
        with suppress(BadRecordError):  # It is reported when it is read.
            choices += [choose(fields, names)] * times
    usual = {name for field in fields for tier in field.usual for name in tier.split()}
    names_by_input = [
        usual & {plain_name(name) for names in set(map(tuple, each)) for name in names} for each in samples
    ]

    def settled(field: Field) -> Field:
        votes = Counter(choice[field.key] for choice in choices)
        best = min(votes, key=lambda name: (field.rank(name), -votes[name]))
        beside = {name for names in names_by_input if plain_name(best) in names for name in names}
        others = {name for tier in field.usual for name in tier.split()} - {plain_name(best)}
        is_other_text = {name for name in others if field.is_last_resort(name) != field.is_last_resort(best)}
        related = {name for names in names_by_input if names & beside for name in names}
        is_other_text -= set().union(*names_by_input) - related
        return replace(field, chosen=best, ruled_out=tuple(sorted(others & beside | is_other_text)))

    return tuple(
        settled(field) if choices and not (field.name or field.chosen) else field for field in fields
    )


def require_no_better(fields: Sequence[Field], names: Mapping[str, str], present: Collection[str]) -> None:
    """Refuses a record that has a summary where titles were chosen, as a sample can miss a late one."""
    for field in fields:
        if field.is_last_resort(taken := names.get(field.key, "")):
            for name in field.candidates([name for name in present if name not in names.values()]):
                if not field.is_last_resort(name):
                    cause = f"it has {name!r}, which the records before it lack, so {taken!r} was chosen"
                    raise UnclearFieldsError(f"{cause} as the {field.key}", f"Pass {field.flag} NAME")
