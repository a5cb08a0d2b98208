"""Something that holds records, as a stream of checked ones."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfpipe.errors import DataError, Unit
from tfpipe.fields import BadRecordError, Field, Texts, UnclearFieldsError, ambiguity, choose, read_texts
from tfpipe.formats.chat import prompted_texts
from tfpipe.formats.file import File
from tfpipe.formats.format import Entry
from tfpipe.formats.kept import KeptField, choose_kept, read_kept


class Record(NamedTuple):
    texts: Texts
    entry: Entry


class Input(ABC):
    """A file, a pair of files, or Python objects.

    Attributes:
        name: What messages call it.
        files: Those that it reads.
        names: For each wanted key, the field that holds it. Known from the first good record on.
        kept_names: The same for the kept fields.
    """

    def __init__(self, name: str, files: Sequence[File]) -> None:
        self.name, self.files = name, files
        self.names: dict[str, str] = {}
        self.kept_names: dict[str, str] = {}

    @property
    @abstractmethod
    def unit(self) -> Unit: ...

    @property
    @abstractmethod
    def kind(self) -> str:
        """What, besides the files' content, decides how they are read."""

    @abstractmethod
    def entries(self, fields: Sequence[Field], kept: Sequence[KeptField]) -> Iterator[Entry]: ...

    def announce(self, guess: str) -> None:
        self.files[0].announce(guess)

    def records(
        self, fields: Sequence[Field], kept: Sequence[KeptField] = ()
    ) -> Iterator[Record | DataError]:
        """Yields an error in the place of each bad record; whether to go on is the caller's choice."""
        good = 0
        for entry in self.entries(fields, kept):
            try:
                texts = self._texts(entry, fields) | self._kept(entry, kept)
            except BadRecordError as bad:
                then = f"use the {good:,} records before it" if entry.ends_file else "leave such records out"
                can_skip = good or not isinstance(bad, UnclearFieldsError)
                fix = f"{bad.fix}, or pass --on-error skip to {then}." if can_skip else f"{bad.fix}."
                path = entry.path or self.name
                yield DataError(path, bad.cause, fix, entry.number, entry.byte, self.unit, bad.fix)
            else:
                good += 1
                yield Record(texts, entry)

    def _kept(self, entry: Entry, kept: Sequence[KeptField]) -> Texts:
        self.kept_names = self.kept_names or choose_kept(kept, entry.fields)
        return read_kept(kept, self.kept_names, entry.fields)

    def _texts(self, entry: Entry, fields: Sequence[Field]) -> Texts:
        if entry.problem:
            raise BadRecordError(entry.problem, entry.fix)
        if prompted := prompted_texts(fields, entry.fields):
            return prompted
        names = self.names or choose(fields, entry.fields)
        texts = read_texts(fields, names, entry.fields, self.announce)
        if not self.names and (guess := ambiguity(fields, names, entry.fields)):
            self.announce(guess)
        self.names = names  # Only now: a bad record must not choose the fields for the rest.
        return texts
