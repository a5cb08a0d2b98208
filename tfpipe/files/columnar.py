"""Parquet and Arrow, through pyarrow, a few rows at a time."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tfpipe.core.errors import DataError, import_extra, unless_unreadable
from tfpipe.core.limits import MAX_HELD_BYTES, MAX_RECORD_BYTES, MAX_UNPACKING, over_the_limit
from tfpipe.files.fields import choose
from tfpipe.files.file import BrokenFileError, File
from tfpipe.files.format import Entry, Format, Span, damage, too_large
from tfpipe.files.kept import KeptField, choose_kept
from tfpipe.files.wanted import Wanted

_FEATHER = b"ARROW1\0\0"
_ROWS_AT_ONCE = 128
_BUFFER_BYTES = 2**20  # Without it, pyarrow reads a whole row group, which may be the whole file.


class _Footer(NamedTuple):
    metadata: Any
    middles: list[int]  # Each row group belongs to the span that has this byte.
    rows_before: list[int]


def group_bytes(file: File) -> int:
    """The usual size of a Parquet file's row groups. A damaged file is reported when it is read."""
    with unless_unreadable():
        return file.size // max(len(_footer(file).middles), 1)
    return file.size


def _libraries(file: File) -> tuple[Any, tuple[type[Exception], ...]]:
    arrow, parquet = (import_extra(name, "parquet", file.name) for name in ("pyarrow", "pyarrow.parquet"))
    return parquet, (arrow.ArrowException, OSError, UnicodeError)


@lru_cache(maxsize=128)
def _footer(file: File) -> _Footer:
    """Remembered, since a stream comes to a file many times."""
    parquet, faults = _libraries(file)
    with file.open() as stream:
        try:
            metadata = (table := parquet.ParquetFile(stream)).metadata
            _ = table.schema_arrow.names
            groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
            starts = [group.column(0).data_page_offset if group.num_columns else 0 for group in groups]
        except faults:
            raise DataError(file.name, "it is cut short or damaged", "Copy the file again.") from None
    edges = np.clip(np.maximum.accumulate([*starts, file.size]), 0, file.size - 1)
    rows = np.cumsum([0, *(group.num_rows for group in groups)])
    return _Footer(metadata, ((edges[:-1] + edges[1:]) // 2).tolist(), rows.tolist())


def _scan_parquet(file: File, wanted: Wanted, span: Span | None = None) -> Iterator[Entry]:
    (parquet, faults), footer = _libraries(file), _footer(file)
    with file.open() as stream:
        table = parquet.ParquetFile(
            stream,
            metadata=footer.metadata,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        columns = _columns(wanted, names := table.schema_arrow.names)
        for group in range(*(bisect_left(footer.middles, edge) for edge in span or (0, file.size))):
            number, end = footer.rows_before[group : group + 2]
            if problem := _oversize(table.metadata.row_group(group), columns, end):
                yield too_large(number + 1, problem)
                continue
            try:
                for batch in table.iter_batches(_ROWS_AT_ONCE, [group], columns, use_threads=False):
                    for row in _rows(batch, names):
                        yield Entry(number := number + 1, fields=row)
            except faults:
                yield damage(number + 1, f"it is damaged, up to record {end:,}", ends_file=False)


def _oversize(group: Any, columns: Sequence[str], last: int) -> str:
    """Judges a row group by the file's footer, since pyarrow unpacks a page whole, however large."""
    for chunk in map(group.column, range(group.num_columns)):
        size = chunk.total_uncompressed_size
        if chunk.path_in_schema not in columns and chunk.path_in_schema.partition(".")[0] not in columns:
            continue
        if size > max(group.num_rows, 1) * MAX_RECORD_BYTES + _BUFFER_BYTES:
            return over_the_limit() + (f", or one up to record {last:,} is" if group.num_rows > 1 else "")
        if size > max(MAX_HELD_BYTES, chunk.total_compressed_size * MAX_UNPACKING):
            return (
                f"its row group, up to record {last:,}, unpacks to {size >> 20:,} MiB, past the limit "
                f"of {MAX_HELD_BYTES >> 20} MiB for one that grows over {MAX_UNPACKING:,} times"
            )
    return ""


def batch_bytes(file: File) -> int:
    """What the first batch of an Arrow file takes in memory."""
    with suppress(BrokenFileError), _arrow_batches(file) as (_, batches):
        return next((batch.nbytes for batch in batches), 0)
    return 0


@contextmanager
def _arrow_batches(file: File) -> Iterator[tuple[list[str], Iterator[Any]]]:
    """Its columns' names and its batches. `datasets` writes the stream format, and Feather is the other."""
    arrow, is_feather = import_extra("pyarrow", "parquet", file.name), file.head().startswith(_FEATHER)
    with file.open() as stream:
        try:
            batches = reader = (arrow.ipc.open_file if is_feather else arrow.ipc.open_stream)(stream)
            if is_feather:
                batches = map(reader.get_batch, range(reader.num_record_batches))
            yield reader.schema.names, batches
        except (arrow.ArrowException, OSError, ValueError, KeyError, MemoryError, OverflowError):
            raise BrokenFileError("it is cut short or damaged") from None


def _scan_arrow(file: File, wanted: Wanted) -> Iterator[Entry]:
    with _arrow_batches(file) as (names, batches):
        columns, number = _columns(wanted, names), 0
        for batch in batches:
            (batch := batch.select(columns)).validate(full=True)  # It has no checksums.
            for start in range(0, len(batch), _ROWS_AT_ONCE):
                for row in _rows(batch.slice(start, _ROWS_AT_ONCE), names):
                    yield Entry(number := number + 1, fields=row)


def without_padding(value: Any) -> Any:
    """Arrow gives each object in a column the others' keys, as nulls. pandas has its lists as arrays."""
    if isinstance(value, dict):
        return {key: without_padding(item) for key, item in value.items() if item is not None}
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim):
        items = value if isinstance(value, list) else value.tolist()
        return (
            items if items and isinstance(items[0], str | int | float) else list(map(without_padding, items))
        )
    return value


def _columns(wanted: Wanted, names: Sequence[str]) -> list[str]:
    """The columns that may be read."""
    texts = wanted.texts
    further = choose_kept(
        [KeptField(name, each.flag, name) for each in texts for name in each.further], names
    )
    usual = [name for field in texts if field.name is None for name in names if field.rank(name) is not None]
    named = choose([field for field in texts if field.name is not None], names) | choose_kept(
        wanted.kept, names
    )
    implied = wanted.further_columns(names)
    return [*{*named.values(), *usual, *further.values(), *implied}] or [*names[:1]]


def _rows(batch: Any, names: Sequence[str]) -> Iterator[dict[str, object]]:
    """The columns that were not read are there too, as nulls."""
    read = dict(zip(batch.schema.names, map(_values, batch.columns), strict=True))
    unread = [None] * len(batch)
    for values in zip(*(read.get(name, unread) for name in names), strict=True):
        yield dict(zip(names, values, strict=True))


def _values(column: Any) -> list[object]:
    try:
        return (
            list(map(without_padding, column.to_pylist())) if column.type.num_fields else column.to_pylist()
        )
    except UnicodeError:
        return [_value(scalar) for scalar in column]


def _value(scalar: Any) -> object:
    try:
        return scalar.as_py()
    except UnicodeError:
        return b"\xff"  # Invalid too, so its record is reported like any other.


def _matches_arrow(file: File, head: bytes) -> bool:
    return head.startswith(_FEATHER) or (head.startswith(b"\xff" * 4) and head[7:8] == b"\0")


PARQUET = Format(
    "parquet", lambda file, head: head.startswith(b"PAR1\x15"), _scan_parquet, "record", _scan_parquet
)
ARROW = Format("arrow", _matches_arrow, _scan_arrow, "record")
