"""Excel's workbooks, through openpyxl, a row at a time. A sheet is read as its CSV would be."""

import itertools
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from tfpipe.core.errors import DataError, import_extra
from tfpipe.core.limits import MAX_BLANK_LINES, MAX_HELD_BYTES
from tfpipe.files import archive
from tfpipe.files.fields import BadRecordError, Field, recognised
from tfpipe.files.file import BrokenFileError, File
from tfpipe.files.format import Entry, Format
from tfpipe.files.table.header import named_header, settled_header
from tfpipe.files.table.rows import Row
from tfpipe.files.table.table import SAMPLE_ROWS, entries_under
from tfpipe.files.wanted import Wanted

SAVE_AS = "Save it as .xlsx or CSV"


def _scan(file: File, wanted: Wanted) -> Iterator[Entry]:
    library, fields = import_extra("openpyxl", "excel", file.name), wanted.texts
    with file.open() as stream:
        with _unreadable_as_data_error(file):
            parts = {part.filename: part.file_size for part in zipfile.ZipFile(stream).infolist()}
        if "xl/workbook.xml" not in parts:
            raise BadRecordError("it is a zip, but no .xlsx workbook", f"{SAVE_AS}, or unpack it")
        if max(parts.values()) > MAX_HELD_BYTES:
            limit = f"the limit of {MAX_HELD_BYTES >> 20} MiB"
            raise BadRecordError(f"a part of it unpacks to more than {limit}", "Save it as CSV")
        with _unreadable_as_data_error(file):
            sheets = library.load_workbook(stream, read_only=True, data_only=True).worksheets
            samples = {sheet: list(itertools.islice(_rows(sheet, library), SAMPLE_ROWS)) for sheet in sheets}
        for sheet in _with_records({sheet: rows for sheet, rows in samples.items() if rows}, fields, file):
            sample = _padded(samples[sheet])
            header = settled_header(named_header(sample, fields, lone=True), sample, fields, file.announce)
            start, width = header.row.lines.stop if header.row else 0, len(header.names)
            rows = (_fitted(row, width) for row in _rows(sheet, library) if row.lines.start >= start)
            try:
                for entry in entries_under(rows, header):
                    cells = entry.fields.items()  # A failed formula, such as #REF!, has no value.
                    failed = library.cell.cell.ERROR_CODES
                    yield entry._replace(fields={name: None if it in failed else it for name, it in cells})
            except Exception as error:  # The library and its XML parser raise many kinds.
                raise BrokenFileError(f"its sheet {sheet.title!r} is damaged ({error!r:.80})") from None


def _with_records(samples: dict[Any, list[Row]], fields: Sequence[Field], file: File) -> list[Any]:
    """The only sheet with any content, or else those whose header names the fields."""
    if len(samples) < 2:
        return list(samples)
    headers = {sheet: named_header(rows, fields, lone=True) for sheet, rows in samples.items()}
    chosen = [sheet for sheet, it in headers.items() if it and recognised(fields, it.names) == len(fields)]
    every, read = (", ".join(repr(sheet.title) for sheet in sheets) for sheets in (samples, chosen))
    if not chosen:
        flags = " ".join(f"{field.flag} NAME" for field in fields)
        raise BadRecordError(
            f"it is not clear which of its sheets ({every}) holds the records", f"Pass {flags}"
        )
    if len(chosen) > 1:
        file.announce(f"its sheets {read} are all read. For one alone, save it as a file of its own")
    for sheet, rows in samples.items():
        if sheet not in chosen and sum(sum(map(bool, row.cells)) > 1 for row in rows) > 1:
            file.announce(f"its sheet {sheet.title!r} is left out, since no header in it names the fields")
    return chosen


def _rows(sheet: Any, library: Any) -> Iterator[Row]:
    def text(value: object) -> str:
        if isinstance(value, datetime):
            return value.isoformat(" ").removesuffix(" 00:00:00")
        if isinstance(value, str):
            return library.utils.escape.unescape(value).replace("\r\n", "\n")
        return "" if value is None else str(value)

    sheet.reset_dimensions()  # Some writers state too few rows, and the rest would be lost.
    for number, values in enumerate(sheet.iter_rows(values_only=True)):
        if number > MAX_BLANK_LINES:
            raise ValueError("a row lies past the last that a sheet can have")
        if any(map(str.strip, cells := list(map(text, values)))):
            yield Row(range(number, number + 1), cells)


def _padded(rows: Sequence[Row]) -> list[Row]:
    width = max(len(row.cells) for row in rows)
    return [_fitted(row, width) for row in rows]


def _fitted(row: Row, width: int) -> Row:
    """Cells cannot slip as in a CSV, so a short row ends in empty ones, and a long one in a note."""
    return row._replace(cells=(row.cells + [""] * width)[:width])


@contextmanager
def _unreadable_as_data_error(file: File) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # Of styles and charts, which are not read.
            yield
    except Exception as error:  # The library and its XML parser raise many kinds.
        raise DataError(
            file.name, f"the workbook is damaged ({error!r:.80})", "Copy the file again."
        ) from None


EXCEL = Format(
    "xlsx", lambda file, head: head.startswith(archive.MAGIC), _scan, held_whole="it is a workbook"
)
