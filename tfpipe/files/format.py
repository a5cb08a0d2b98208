"""What every file format provides."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tfpipe.core.errors import Unit
from tfpipe.core.limits import over_the_limit
from tfpipe.files.file import File
from tfpipe.files.wanted import Wanted


class Entry(NamedTuple):
    """One record as a file holds it, or what is wrong in its place."""

    number: int | None  # From 1, in the format's unit. None for a whole file.
    byte: int | None = None  # Where a binary record starts.
    end: int = 0  # Where it ends.
    fields: Mapping[str, object] = {}
    problem: str = ""
    fix: str = "Mend it"
    ends_file: bool = False  # The problem leaves no way to find the next record.
    path: str | None = None  # Which file has the problem, if there are several.
    payload: bytes | None = None  # A plain Example, which the graph can parse as it is.
    is_too_large: bool = False
    is_damage: bool = False  # Any number of records may be lost.
    stored: bytes = b""  # Any Example or SequenceExample, as the file has it.


def damage(number: int | None, problem: str, byte: int | None = None, ends_file: bool = True) -> Entry:
    return Entry(
        number, byte, problem=problem, fix="Copy the file again", ends_file=ends_file, is_damage=True
    )


def too_large(number: int | None, problem: str = over_the_limit(), ends_file: bool = False) -> Entry:
    return Entry(number, problem=problem, fix="Split it", ends_file=ends_file, is_too_large=True)


class Span(NamedTuple):
    """A stretch of a file's bytes."""

    start: int
    end: int


@dataclass(frozen=True)
class Format:
    """`scan_span` gives the records that start in a span. It numbers lines from the first of them."""

    name: str
    matches: Callable[[File, bytes], bool]  # Judges a file by its first bytes.
    scan: Callable[[File, Wanted], Iterator[Entry]]
    unit: Unit = "line"
    scan_span: Callable[[File, Wanted, Span], Iterator[Entry]] | None = None
    held_whole: str = ""  # What a file is, if it can only be read whole.
