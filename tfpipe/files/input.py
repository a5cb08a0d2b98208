"""Something that holds records, such as a file in whichever format it shows, as checked records."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tfpipe.core.errors import DataError, Unit, unless_unreadable
from tfpipe.core.limits import MAX_RECORD_BYTES, MAX_WORD_CHARACTERS, over_the_limit
from tfpipe.core.storage import reading
from tfpipe.files.columnar import ARROW, PARQUET
from tfpipe.files.fields import BadRecordError, Field, Texts, UnclearFieldsError
from tfpipe.files.file import BrokenFileError, File
from tfpipe.files.format import Entry, Format, Span, damage
from tfpipe.files.json_text import JSON, JSONL
from tfpipe.files.kept import KeptField, choose_kept, read_kept
from tfpipe.files.length_prefixed import LENGTH_PREFIXED
from tfpipe.files.lines import PLAIN_TEXT, size_in_bytes
from tfpipe.files.paths import TFDS_INFO, miscount, promised_records
from tfpipe.files.story import STORY
from tfpipe.files.table.excel import EXCEL, SAVE_AS
from tfpipe.files.table.table import SUFFIXES, TABLE, NotATableError
from tfpipe.files.tfrecord import TFRECORD
from tfpipe.files.wanted import SAMPLED_RECORDS, FieldNames, Wanted, require_no_better

_SAMPLED_CHARACTERS = 2**22
_LONG_WORD = re.compile(rf"(?<!\S)\S{{{MAX_WORD_CHARACTERS + 1}}}")
EXAMPLE_FORMATS = (LENGTH_PREFIXED, TFRECORD)
_IN_ORDER_OF_TRIAL = (*EXAMPLE_FORMATS, PARQUET, ARROW, EXCEL, JSON, JSONL, STORY, TABLE)
FORMATS = {format.name: format for format in _IN_ORDER_OF_TRIAL} | {"tsv": TABLE, "text": PLAIN_TEXT}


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
        has_lost_records: Whether it has met damage, which may have taken any number of them.
    """

    def __init__(self, name: str, files: Sequence[File]) -> None:
        self.name, self.files = name, files
        self.names: dict[str, str] = {}
        self.kept_names: dict[str, str] = {}
        self.has_lost_records = False

    @property
    @abstractmethod
    def unit(self) -> Unit: ...

    @property
    @abstractmethod
    def kind(self) -> str:
        """What, besides the files' content, decides how they are read."""

    @abstractmethod
    def entries(self, wanted: Wanted) -> Iterator[Entry]: ...

    def announce(self, guess: str) -> None:
        self.files[0].announce(guess)

    def place(self, entry: Entry) -> tuple[int | None, int | None]:
        """The number and the byte by which a message names it."""
        return entry.number, entry.byte

    def records(self, wanted: Wanted) -> Iterator[Record | DataError]:
        """Yields an error in the place of each bad record; whether to go on is the caller's choice."""
        good = 0
        seen_names: Collection[str] = ()
        chosen = {field.key: field.chosen for field in wanted.texts if field.chosen}
        for entry in self.entries(wanted):
            if entry.fields.keys() != seen_names:
                self._require_no_better(wanted.texts, chosen | self.names, entry)
                seen_names = entry.fields.keys()
            try:
                texts = self._texts(entry, wanted)
                if wanted.kept:
                    texts = texts | self._kept(entry, wanted.kept)
            except BadRecordError as bad:
                self.has_lost_records |= entry.is_damage or entry.ends_file
                then = f"use the {good:,} records before it" if entry.ends_file else "leave such records out"
                can_skip = good or not isinstance(bad, UnclearFieldsError)
                fix = f"{bad.fix}, or pass --on-error skip to {then}." if can_skip else f"{bad.fix}."
                path = entry.path or self.name
                yield DataError(path, bad.cause, fix, *self.place(entry), self.unit, bad.fix)
            else:
                good += 1
                yield Record(texts, entry)

    def sample(self, wanted: Wanted) -> FieldNames:
        """Faults are left for `records` to report."""
        sample = []
        with unless_unreadable():
            for entry in first_entries(self.entries(replace(wanted, kept=()))):
                if not entry.problem and not wanted.layout_of(entry.fields):
                    sample.append(tuple(entry.fields))
        return sample

    def _require_no_better(self, fields: Sequence[Field], names: Mapping[str, str], entry: Entry) -> None:
        """Skipping cannot mend this: it would leave out the very records that are right."""
        try:
            require_no_better(fields, names, entry.fields)
        except BadRecordError as bad:
            raise DataError(self.name, bad.cause, bad.fix_for_all, *self.place(entry), self.unit) from None

    def _kept(self, entry: Entry, kept: Sequence[KeptField]) -> Texts:
        self.kept_names = self.kept_names or choose_kept(kept, entry.fields)
        return read_kept(kept, self.kept_names, entry.fields)

    def _texts(self, entry: Entry, wanted: Wanted) -> Texts:
        if entry.problem:
            raise BadRecordError(entry.problem, entry.fix)
        if read_layout := wanted.layout_of(entry.fields):
            return _within_limits(read_layout())
        names = self.names or wanted.choose(entry.fields)
        texts = _within_limits(wanted.read(names, entry.fields, self.announce))
        if not self.names and (guess := wanted.doubt(names, entry.fields)):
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
    if not long:
        return texts
    if sum(map(size_in_bytes, long)) > MAX_RECORD_BYTES:
        raise BadRecordError(over_the_limit(), "Split it")
    if any(map(_LONG_WORD.search, long)):
        cause = f"it has a word longer than the limit of {MAX_WORD_CHARACTERS:,} characters"
        raise BadRecordError(cause, "Remove any encoded image or file from it")
    return texts


class RecordFile(Input):
    """`format` is None if it is none that we know, or if the file is empty."""

    def __init__(self, file: File, format: Format | None = None) -> None:
        super().__init__(file.name, [file])
        self.file = file
        stored = _head(file, unpack=False)
        if file.compression and any(binary.matches(file, stored) for binary in EXAMPLE_FORMATS):
            file.compression = None  # A binary record's length can happen to start like one.
        head = _head(file)
        self.is_empty = not head
        self.format = format or next((f for f in _IN_ORDER_OF_TRIAL if head and f.matches(file, head)), None)

    @property
    def unit(self) -> Unit:
        return self.format.unit if self.format else "line"

    @property
    def kind(self) -> str:
        return f"{self.format and self.format.name} {self.file.suffix} {self.file.encoding} {self._promised}"

    @property
    def _promised(self) -> int | None:
        """Its number of records, if TensorFlow Datasets wrote it."""
        path = Path(self.file.name)
        if ".tfrecord-" not in path.name or not (info := path.with_name(TFDS_INFO)).is_file():
            return None
        return _promised_in(info.absolute(), info.stat().st_mtime_ns).get(path.name)

    def entries(self, wanted: Wanted, span: Span | None = None) -> Iterator[Entry]:
        if self.is_empty:
            yield from self._miscounted(0)
            return
        if self.format is None:
            raise self._unknown_format()
        last = Entry(0, 0 if self.format in EXAMPLE_FORMATS else None)
        try:
            scan = self.format.scan_span
            for last in (
                scan(self.file, wanted, span) if span and scan else self.format.scan(self.file, wanted)
            ):
                yield last
            if not last.ends_file:
                yield from self._miscounted(last.number or 0)
        except BrokenFileError as error:
            yield damage((last.number or 0) + 1, str(error), None if last.byte is None else last.end)
        except BadRecordError as bad:  # It is about the whole file.
            if isinstance(bad, NotATableError) and self.file.suffix not in SUFFIXES:
                raise self._unknown_format() from None
            raise DataError(self.name, bad.cause, bad.fix_for_all) from None

    def _miscounted(self, found: int) -> Iterator[Entry]:
        if self._promised is not None and self._promised != found:
            yield damage(None, miscount(found, self._promised))

    def _unknown_format(self) -> DataError:
        head = _head(self.file)
        if head.startswith((b"7z\xbc\xaf", b"Rar!")) or head[257:262] == b"ustar":
            return DataError(self.name, "it is a tar, 7z or RAR archive", "Unpack it, or pack it as zip.")
        if head.startswith(b"\xd0\xcf\x11\xe0"):
            return DataError(self.name, "it is an old or an encrypted Office file", f"{SAVE_AS}.")
        if head.startswith(b"version https://git-lfs"):
            return DataError(self.name, "it is a Git LFS pointer", "Fetch the data with `git lfs pull`.")
        cause = (
            "it is not CSV, TSV, Excel, JSON, Parquet, Arrow, a story, TFRecord or .bin, or is damaged: "
            f"it starts {self.file.preview(head).lstrip()[:30]!r}"
        )
        fix = "If it is not data, name the other files with a glob."
        if self.file.suffix == ".bin":
            fix = f"If it holds Megatron's tokens, {self.name[: -len('.bin')]}.idx is missing. {fix}"
        elif b"\0" in head and not self.file.encoding:
            fix = f"If it is text, name its encoding with --encoding. {fix}"
        elif self.format is not None:
            fix = f"Name line-aligned text files as in train.source and train.target. {fix}"
        return DataError(self.name, cause, fix)


def _head(file: File, unpack: bool = True) -> bytes:
    try:
        return file.head(unpack)
    except BrokenFileError:
        return b"?"  # Reading will report it.


@lru_cache(maxsize=8)
def _promised_in(info: Path, version: int) -> dict[str, int]:
    with reading(info):
        return promised_records(info.read_bytes())
