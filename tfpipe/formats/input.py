"""Something that holds records, as a stream of checked ones."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tfpipe.errors import DataError, Unit
from tfpipe.fields import BadRecordError, Field, Texts, UnclearFieldsError, ambiguity, choose, read_texts
from tfpipe.formats.chat import is_prompted, prompted_texts, require_no_unread_prompt, with_what_is_beside
from tfpipe.formats.choice import SAMPLED_RECORDS, Sample, require_no_better
from tfpipe.formats.file import File
from tfpipe.formats.format import Entry
from tfpipe.formats.kept import KeptField, choose_kept, read_kept
from tfpipe.formats.lines import size_in_bytes
from tfpipe.limits import MAX_RECORD_BYTES, MAX_WORD_CHARACTERS, over_the_limit

_SAMPLED_CHARACTERS = 2**22
_LONG_WORD = re.compile(rf"(?<!\S)\S{{{MAX_WORD_CHARACTERS + 1}}}")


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
        checked: Collection[str] = ()
        chosen = {field.key: field.chosen for field in fields if field.chosen}
        for entry in self.entries(fields, kept):
            if entry.fields.keys() != checked:
                self._require_no_better(fields, chosen | self.names, entry)
                checked = entry.fields.keys()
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

    def sample(self, fields: Sequence[Field]) -> Sample:
        """Faults are left for `records` to report."""
        sample = []
        with suppress(DataError):
            for entry in first_entries(self.entries(fields, ())):
                if not entry.problem and not is_prompted(fields, entry.fields):
                    sample.append(tuple(entry.fields))
        return sample

    def _require_no_better(self, fields: Sequence[Field], names: Mapping[str, str], entry: Entry) -> None:
        """Skipping cannot mend this: it would leave out the very records that are right."""
        try:
            require_no_better(fields, names, entry.fields)
        except BadRecordError as bad:
            raise DataError(
                self.name, bad.cause, bad.fix_for_all, entry.number, entry.byte, self.unit
            ) from None

    def _kept(self, entry: Entry, kept: Sequence[KeptField]) -> Texts:
        self.kept_names = self.kept_names or choose_kept(kept, entry.fields)
        return read_kept(kept, self.kept_names, entry.fields)

    def _texts(self, entry: Entry, fields: Sequence[Field]) -> Texts:
        if entry.problem:
            raise BadRecordError(entry.problem, entry.fix)
        if prompted := prompted_texts(fields, entry.fields):
            return _within_limits(prompted)
        names = self.names or choose(fields, entry.fields)
        if not self.names:
            require_no_unread_prompt(fields[0], names[fields[0].key], entry.fields)
        texts = read_texts(fields, names, entry.fields, self.announce)
        texts = _within_limits(with_what_is_beside(texts, names, entry.fields))
        if not self.names and (guess := ambiguity(fields, names, entry.fields)):
            self.announce(guess)
        self.names = names  # Only now: a bad record must not choose the fields for the rest.
        return texts


def first_entries(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Enough for a sample. It ends at a record over the limit, whose own end may be gigabytes away."""
    size = 0
    for entry in itertools.islice(entries, SAMPLED_RECORDS):
        yield entry
        size += sum(len(value) for value in entry.fields.values() if isinstance(value, str | bytes))
        if entry.is_too_large or size > _SAMPLED_CHARACTERS:
            return


def _within_limits(texts: Texts) -> Texts:
    long = [text for text in texts.values() if isinstance(text, str) and len(text) > MAX_WORD_CHARACTERS]
    if sum(map(size_in_bytes, long)) > MAX_RECORD_BYTES:
        raise BadRecordError(over_the_limit(), "Split it")
    if any(map(_LONG_WORD.search, long)):
        cause = f"it has a word longer than the limit of {MAX_WORD_CHARACTERS:,} characters"
        raise BadRecordError(cause, "Remove any encoded image or file from it")
    return texts
