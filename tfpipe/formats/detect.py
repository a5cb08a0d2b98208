"""One file, in whichever format its content shows."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from tfpipe.errors import DataError, Unit
from tfpipe.fields import BadRecordError, Field
from tfpipe.formats.columnar import ARROW, PARQUET
from tfpipe.formats.file import BrokenFileError, File
from tfpipe.formats.file_names import TFDS_INFO, miscount, promised_records
from tfpipe.formats.format import Entry, Format, damage
from tfpipe.formats.input import Input
from tfpipe.formats.json_text import JSON, JSONL
from tfpipe.formats.kept import KeptField
from tfpipe.formats.length_prefixed import LENGTH_PREFIXED
from tfpipe.formats.lines import PLAIN_TEXT
from tfpipe.formats.story import STORY
from tfpipe.formats.table.excel import EXCEL, SAVE_AS
from tfpipe.formats.table.table import SUFFIXES, TABLE, NotATableError
from tfpipe.formats.tfrecord import TFRECORD
from tfpipe.storage import reading

EXAMPLE_FORMATS = (LENGTH_PREFIXED, TFRECORD)
_IN_ORDER_OF_TRIAL = (*EXAMPLE_FORMATS, PARQUET, ARROW, EXCEL, JSON, JSONL, STORY, TABLE)
FORMATS = {format.name: format for format in _IN_ORDER_OF_TRIAL} | {"tsv": TABLE, "text": PLAIN_TEXT}


class RecordFile(Input):
    """`format` is None if it is none that we know, or if the file is empty."""

    def __init__(self, file: File, format: Format | None = None) -> None:
        super().__init__(str(file.path), [file])
        self.file = file
        if compression := file.compression:  # A binary record's length can happen to start like one.
            file.compression = None
            if not any(binary.matches(file, _head(file)) for binary in EXAMPLE_FORMATS):
                file.compression = compression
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
        path = self.file.path
        if ".tfrecord-" not in path.name or not (info := path.with_name(TFDS_INFO)).is_file():
            return None
        return _promised_in(info.absolute(), info.stat().st_mtime_ns).get(path.name)

    def entries(self, fields: Sequence[Field], kept: Sequence[KeptField]) -> Iterator[Entry]:
        if self.is_empty:
            yield from self._miscounted(0)
            return
        if self.format is None:
            raise self._unknown_format()
        last = Entry(0, 0 if self.format in EXAMPLE_FORMATS else None)
        try:
            for last in self.format.scan(self.file, [*fields, *kept] if self.format.is_columnar else fields):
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
            fix = f"If it holds Megatron's tokens, {self.file.path.with_suffix('.idx')} is missing. {fix}"
        elif self.format is not None:
            fix = f"Name line-aligned text files as in train.source and train.target. {fix}"
        return DataError(self.name, cause, fix)


def _head(file: File) -> bytes:
    try:
        return file.head()
    except BrokenFileError:
        return b"?"  # Reading will report it.


@lru_cache(maxsize=8)
def _promised_in(info: Path, version: int) -> dict[str, int]:
    with reading(info):
        return promised_records(info.read_bytes())
