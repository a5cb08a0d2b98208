"""Something that holds records, as a stream of checked ones."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfpipe.errors import DataError, Unit
from tfpipe.sources.chat import prompted_texts
from tfpipe.sources.fields import BadRecordError, Field, Texts, choose, doubt, read_texts
from tfpipe.sources.file import File
from tfpipe.sources.format import Entry

_SKIP = "or pass --on-error skip"


class Record(NamedTuple):
    texts: Texts
    entry: Entry


class Input(ABC):
    """A file, a pair of files, or Python objects.

    Attributes:
        name: What messages call it.
        files: Those that it reads.
        names: For each wanted key, the field that holds it. Known from the first good record on.
    """

    def __init__(self, name: str, files: Sequence[File]) -> None:
        self.name, self.files = name, files
        self.names: dict[str, str] = {}

    @property
    @abstractmethod
    def unit(self) -> Unit: ...

    @property
    @abstractmethod
    def kind(self) -> str:
        """What, besides the files' content, decides how they are read."""

    @abstractmethod
    def entries(self, fields: Sequence[Field]) -> Iterator[Entry]: ...

    def announce(self, guess: str) -> None:
        self.files[0].announce(guess)

    def records(self, fields: Sequence[Field]) -> Iterator[Record | DataError]:
        """Yields an error in the place of each bad record; whether to go on is the caller's choice."""
        good = 0
        for entry in self.entries(fields):
            try:
                texts = self._texts(entry, fields)
            except BadRecordError as bad:
                cause, fix = bad.args
                then = f"use the {good:,} records before it" if entry.ends_file else "leave such records out"
                fix = f"{fix}, {_SKIP} to {then}." if good or not fix.startswith("Pass") else f"{fix}."
                yield DataError(entry.path or self.name, cause, fix, entry.number, entry.byte, self.unit)
            else:
                good += 1
                yield Record(texts, entry)

    def _texts(self, entry: Entry, fields: Sequence[Field]) -> Texts:
        if entry.problem:
            raise BadRecordError(entry.problem, entry.fix)
        if prompted := prompted_texts(fields, entry.fields):
            return prompted
        names = self.names or choose(fields, entry.fields)
        texts = read_texts(fields, names, entry.fields, self.announce)
        if not self.names and (guess := doubt(fields, names, entry.fields)):
            self.announce(guess)
        self.names = names  # Only now: a bad record must not choose the fields for the rest.
        return texts
