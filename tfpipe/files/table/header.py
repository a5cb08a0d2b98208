"""Where a table's data starts, and what its columns are called."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tfpipe.files.fields import BadRecordError, Field, recognised
from tfpipe.files.table.rows import Row

_LONGEST_NAME = 40
_IDENTIFIER = re.compile(r"\s*(?:(?=\S*\d)[!-~]+|https?://\S+)?\s*")


class Header(NamedTuple):
    names: list[str]  # Empty for a column without one.
    row: Row | None
    data: list[Row]  # The rest of the sample.


def named_header(sample: Sequence[Row], fields: Sequence[Field], lone: bool) -> Header | None:
    """The row that names the wanted fields, below any titles. With `lone`, one column can be a table."""
    # 3 is no name.
    fields = [field if field.column is None else replace(field, name=None) for field in fields]
    names = [[cell for cell in row.cells if len(cell) <= _LONGEST_NAME] for row in sample]
    first_full = next((at for at, row in enumerate(sample) if _filled(row) > 1), None)
    found = [recognised(fields, row) for row in names]
    if 2 in found:
        return _header(sample[found.index(2)], sample[found.index(2) + 1 :])
    # A cell of data can say "summary" too, so one name counts only where a header is expected.
    at = 0 if lone and usual_width(sample) == 1 == len(sample[0].cells) else first_full
    return (
        _header(sample[at], sample[at + 1 :])
        if at is not None and found[at] and _all_short(sample[at])
        else None
    )


def settled_header(
    named: Header | None, sample: Sequence[Row], fields: Sequence[Field], announce: Callable[[str], None]
) -> Header:
    """What `named_header` found, or else a guess."""
    header = named or _guessed_header(sample, fields, announce)
    if header.row is None:
        return header._replace(names=_guess_columns(header, fields, announce))
    above = sample[: sample.index(header.row)]
    if any(len(row.cells) == len(header.names) and all(row.cells) for row in above):
        announce(f"the header is line {header.row.lines.stop}, and the lines above it are left out")
    return header


def _guessed_header(
    sample: Sequence[Row], fields: Sequence[Field], announce: Callable[[str], None]
) -> Header:
    """A first full row is a header if it is much shorter than the data, unless columns go by number."""
    width = usual_width(sample)
    at = next((at for at, row in enumerate(sample) if _filled(row) > 1), 0)
    first, data = sample[at], [row for row in sample[at + 1 :] if len(row.cells) == width]
    if data and _all_short(first):
        typical = statistics.median(max(map(len, row.cells)) for row in data)
        is_prose = any(
            len(cell.split()) > 3 or cell.strip().endswith((".", "!", "?")) for cell in first.cells
        )
        if typical > 3 * max(map(len, first.cells)) and not is_prose:
            if all(field.column is None for field in fields):
                return _header(first, sample[at + 1 :])
            announce(
                f"line {first.lines.stop} is read as a record. If it is a header, give the fields by name"
            )
    return Header([str(column) for column in range(1, width + 1)], None, list(sample))


def _guess_columns(header: Header, fields: Sequence[Field], announce: Callable[[str], None]) -> list[str]:
    """Names a headerless table's columns: of its two columns of text, the longer is the source."""
    rows = [row.cells for row in header.data if len(row.cells) == len(header.names)]
    columns = dict(enumerate(zip(*rows, strict=True)))
    taken = {field.column for field in fields}
    free = [column for column in columns if column not in taken]
    wanted = [field for field in fields if field.name is None]
    if not wanted:
        return header.names
    if len(free) > len(wanted):
        free = [column for column in free if _holds_text(columns[column])] or free
    if not len(wanted) <= len(free) <= 2 - len(fields) + len(wanted):
        starts = ", ".join(f"{column + 1}: {cell[:20]!r}" for column, cell in enumerate(rows[0][:10]))
        flags = " ".join(f"{field.flag} NUMBER" for field in wanted)
        raise BadRecordError(f"it has no header, and its columns are unclear ({starts})", f"Pass {flags}")
    if sum(map(len, columns[free[-1]])) > 1.5 * sum(map(len, columns[free[0]])):
        free.reverse()
    guessed = {column: field.key for column, field in zip(free, wanted, strict=False)}
    places = " and ".join(f"column {column + 1} as the {key}" for column, key in guessed.items())
    flags = " and ".join(field.flag for field in wanted)
    announce(f"it has no header, so it is read with {places}. If that is wrong, give numbers to {flags}")
    return [guessed.get(column, name) for column, name in enumerate(header.names)]


def usual_width(rows: Sequence[Row]) -> int:
    """Returns the rows' commonest width. Of equally common ones, it takes the first above 1."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1), default=0)


def _header(row: Row, data: Sequence[Row]) -> Header:
    names = [cell.strip().removeprefix("\ufeff") for cell in row.cells]
    if data and all(len(row.cells) == len(names) + 1 and row.cells[0].isdigit() for row in data):
        names.insert(0, "")  # R gives its index column no cell in the header.
    counts = Counter(names)
    unique = [
        f"{name} (column {column})" if name and counts[name] > 1 else name
        for column, name in enumerate(names, 1)
    ]
    return Header(unique, row, list(data))


def _holds_text(cells: Sequence[str]) -> bool:
    is_constant = len(cells) > 1 and len(set(cells)) == 1
    return not is_constant and not all(map(_IDENTIFIER.fullmatch, cells))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _all_short(row: Row) -> bool:
    return all(len(cell) <= _LONGEST_NAME for cell in row.cells)
