"""One file of any format, as a stream of checked records."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from tfpipe.errors import DataError, check_choice
from tfpipe.sources.fields import BadRecordError, Field
from tfpipe.sources.format import Entry, Format
from tfpipe.sources.jsonl import JSONL
from tfpipe.sources.length_prefixed import LENGTH_PREFIXED
from tfpipe.sources.lines import encoding_of
from tfpipe.sources.tfrecord import TFRECORD
from tfpipe.storage import reading

# In the order in which they are tried.
FORMATS = {format.name: format for format in (LENGTH_PREFIXED, TFRECORD, JSONL)}

_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)
_HEAD_BYTES = 512
_SKIP = "or pass --on-error skip"


class Record(NamedTuple):
    texts: dict[str, str]
    span: tuple[int, int]  # Its bytes, in a binary format.


class RecordFile:
    """A file whose compression and format are told by content.

    Attributes:
        format: None if it is none that we know, or if the file is empty.
        names: For each wanted key, the field that holds it. Known from the first good record on.
    """

    def __init__(self, path: Path, format: str | None = None) -> None:
        self.path = path
        self.names: dict[str, str] = {}
        self._raw: BinaryIO | None = None
        with reading(path), path.open("rb") as raw:
            self.size = path.stat().st_size
            self._head = raw.read(_HEAD_BYTES)
        # A binary record's length can happen to start like gzip.
        self.compressed = self._head.startswith(_GZIP_MAGIC) and not _detect(self._head)
        if self.compressed:
            try:
                with self._open() as stream:
                    self._head = stream.read(_HEAD_BYTES)
            except _GZIP_ERRORS as error:
                raise DataError(path, _gzip_problem(error), "Copy the file again.") from None
        if format is not None:
            check_choice("format", format, FORMATS)
        self.format = FORMATS[format] if format else _detect(self._head)

    @property
    def is_empty(self) -> bool:
        return not self._head

    @property
    def bytes_read(self) -> int:
        return self._raw.tell() if self._raw and not self._raw.closed else 0

    def records(self, fields: Sequence[Field]) -> Iterator[Record | DataError]:
        """Yields an error in the place of each bad record; whether to go on is the caller's choice."""
        good = 0
        for entry in self._entries(self.format):
            try:
                texts = self._texts(entry, fields)
            except BadRecordError as bad:
                cause, fix = bad.args
                then = f"use the {good:,} records before it" if entry.ends_file else "leave such records out"
                yield DataError(self.path, cause, f"{fix}, {_SKIP} to {then}.", entry.number, entry.byte)
            else:
                good += 1
                yield Record(texts, (entry.byte or 0, entry.end))

    def _texts(self, entry: Entry, fields: Sequence[Field]) -> dict[str, str]:
        if entry.problem:
            is_copy_fault = entry.ends_file or entry.byte is not None
            raise BadRecordError(entry.problem, "Copy the file again" if is_copy_fault else "Mend the line")
        names = self.names or {field.key: field.find(entry.fields) for field in fields}
        texts = {field.key: field.text(entry.fields, names[field.key]) for field in fields}
        self.names = names  # Only now: a bad record must not choose the fields for the rest.
        return texts

    def _entries(self, format: Format | None) -> Iterator[Entry]:
        if self.is_empty:
            return
        if format is None:
            raise _unknown_format(self.path, self._head)
        last = Entry(0, 0 if format.binary else None)
        with self._open() as stream:
            try:
                for last in format.scan(stream):
                    yield last
            except _GZIP_ERRORS as error:
                byte = None if last.byte is None else last.end
                yield Entry(last.number + 1, byte, problem=_gzip_problem(error), ends_file=True)

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with reading(self.path), self.path.open("rb") as raw:
            self._raw = raw
            yield cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if self.compressed else raw


def _detect(head: bytes) -> Format | None:
    return next((format for format in FORMATS.values() if format.matches(head)), None)


def _unknown_format(path: Path, head: bytes) -> DataError:
    start = head.decode(encoding_of(head), "replace").lstrip()
    if start.startswith("["):
        return DataError(path, "it is a JSON array, not JSON Lines", "Save it with one object a line.")
    return DataError(
        path,
        f"it is not JSON Lines, TFRecord or .bin, or is damaged: it starts {start[:30]!r}",
        "Convert it to JSON Lines or copy it again. If it is not data, name the other files with a glob.",
    )


def _gzip_problem(error: Exception) -> str:
    return (
        "the gzip data is cut short" if isinstance(error, EOFError) else f"the gzip data is corrupt ({error})"
    )
