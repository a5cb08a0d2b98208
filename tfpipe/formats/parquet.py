"""Parquet, through pyarrow, a few rows at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

from tfpipe.errors import DataError, import_extra
from tfpipe.fields import ALTERNATIVES, Field, choose
from tfpipe.formats.file import File
from tfpipe.formats.format import Entry, Format, damage
from tfpipe.formats.kept import KeptField, choose_kept

_ROWS_AT_ONCE = 128
_BUFFER_BYTES = 2**20  # Without it, pyarrow reads a whole row group, which may be the whole file.


def _scan(file: File, fields: Sequence[Field]) -> Iterator[Entry]:
    arrow, parquet = (
        import_extra(name, "parquet", str(file.path)) for name in ("pyarrow", "pyarrow.parquet")
    )
    faults = (arrow.ArrowException, OSError, UnicodeError)
    with file.open() as stream:
        try:
            table = parquet.ParquetFile(
                stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            names = table.schema_arrow.names
        except faults:
            raise DataError(file.path, "it is cut short or damaged", "Copy the file again.") from None
        kept = [field for field in fields if isinstance(field, KeptField)]
        chosen = choose([field for field in fields if field not in kept], names) | choose_kept(kept, names)
        wanted = {*chosen.values(), *({ALTERNATIVES} & set(names))}
        number = 0
        for group in range(table.num_row_groups):
            end = number + table.metadata.row_group(group).num_rows
            try:
                for batch in table.iter_batches(_ROWS_AT_ONCE, [group], list(wanted), use_threads=False):
                    for values in zip(*map(_values, batch.columns), strict=True):
                        row = dict(zip(batch.schema.names, values, strict=True))
                        number += 1
                        yield Entry(number, fields=dict.fromkeys(names) | row)
            except faults:
                yield damage(number + 1, f"it is damaged, up to record {end:,}", ends_file=False)
                number = end


def _values(column: Any) -> list[object]:
    try:
        return column.to_pylist()
    except UnicodeError:
        return [_value(scalar) for scalar in column]


def _value(scalar: Any) -> object:
    try:
        return scalar.as_py()
    except UnicodeError:
        return b"\xff"  # Invalid too, so its record is reported like any other.


PARQUET = Format(
    "parquet", lambda file, head: head.startswith(b"PAR1\x15"), _scan, "record", is_columnar=True
)
