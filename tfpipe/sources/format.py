"""What every file format provides, and the limits that they share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

MAX_RECORD_BYTES = 256 * 2**20


class Entry(NamedTuple):
    """One record as a file holds it, or what is wrong in its place."""

    number: int  # From 1. In a text file, the line.
    byte: int | None = None  # Where a binary record starts.
    end: int = 0  # Where it ends.
    fields: Mapping[str, object] = {}
    problem: str = ""
    ends_file: bool = False  # The problem leaves no way to find the next record.


@dataclass(frozen=True)
class Format:
    name: str
    matches: Callable[[bytes], bool]  # Judges a file by its first bytes.
    scan: Callable[[BinaryIO], Iterator[Entry]]
    binary: bool = False
