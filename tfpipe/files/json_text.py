"""JSON Lines, and JSON in other layouts: an array, an object that holds the records, or indented objects."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from tfpipe.core.limits import MAX_JSON_VALUES, MAX_RECORD_BYTES
from tfpipe.files.fields import Field, recognised
from tfpipe.files.file import BrokenFileError, File
from tfpipe.files.format import Entry, Format, Span, too_large
from tfpipe.files.json_cursor import (
    DECODER,
    TOO_DEEP,
    TOO_MANY_VALUES,
    VISIBLE,
    Cursor,
    TooLargeError,
    count_values,
)
from tfpipe.files.lines import TOO_LONG, lines_of
from tfpipe.files.wanted import Wanted

_OBJECT = r'\{\s*["}]'
_ARRAY = r"\[\s*(?:\{|\[|\]\s*$)"
_BOTH = "both an object and a list inside it could be the records"
_WRAPPERS = {
    "data",
    "records",
    "rows",
    "items",
    "examples",
    "instances",
    "results",
    "dataset",
    "documents",
    "articles",
    "train",
    "validation",
    "test",
}
_LIST_OF_OBJECTS = r"\[\s*\{"
_HELD_BY_ID = 100  # So many members that look like records show that the object is no record itself.
JSON_STRAYS = 1  # JSON is UTF-8 by definition.


def _matches_lines(file: File, head: bytes) -> bool:
    """Any early line will do, so that a bad first one is reported, and can be skipped, like the rest."""
    text = file.preview(head).lstrip()[:512]
    search = re.match if file.suffix in (".csv", ".tsv") else re.search
    return search(rf"(?m)^\s*{_OBJECT}", text) is not None


def _scan_lines(file: File, wanted: Wanted, span: Span | None = None) -> Iterator[Entry]:
    for number, line in enumerate(lines_of(file, span, JSON_STRAYS), 1):
        if line == TOO_LONG:
            yield too_large(number)
        elif len(line) > MAX_JSON_VALUES and count_values(line) > MAX_JSON_VALUES:
            yield too_large(number, TOO_MANY_VALUES)
        elif text := line.removeprefix("\ufeff").strip():
            try:
                yield _entry(number, DECODER.decode(text))
            except json.JSONDecodeError as error:
                yield Entry(number, problem=f"it is not one JSON object ({error.msg}: column {error.colno})")
            except RecursionError:
                yield Entry(number, problem=TOO_DEEP)


def _entry(number: int, value: object) -> Entry:
    if isinstance(value, dict):
        return Entry(number, fields=value)
    return Entry(number, problem="it is not a JSON object")


def _matches_document(file: File, head: bytes) -> bool:
    text = file.preview(head).lstrip()
    if not re.match(_OBJECT, text):
        return re.match(_ARRAY, text) is not None
    first, _, rest = text.strip().partition("\n")
    if not rest:
        return re.search(r'":\s*[\[{]', first) is not None and not _has_second_line(file)
    # In JSON Lines an object ends with its line, and a name never starts one.
    return re.match(r'\s*"', rest) is not None or first.rstrip().endswith(("[", "{", "},"))


def _has_second_line(file: File) -> bool:
    if file.suffix in (".jsonl", ".ndjson"):
        return True
    size, in_first = 0, True
    with suppress(BrokenFileError):
        for piece in file.text(JSON_STRAYS):
            if in_first:
                start, line_end, piece = piece.partition("\n")
                in_first, size = not line_end, size + len(start)
            if piece.strip() or size > MAX_RECORD_BYTES:
                return bool(piece.strip())
    return False


class _Document:
    def __init__(self, file: File, wanted: Wanted) -> None:
        self._cursor, self._wanted, self._fields = Cursor(file.text(JSON_STRAYS)), wanted, wanted.texts
        self._count = 0
        self._record_start = re.compile(r'\{\s*"')

    def __iter__(self) -> Iterator[Entry]:
        while start := self._cursor.find(VISIBLE):
            try:
                if start == "{":
                    yield from self._outer_object()
                elif start == "[":
                    yield from self._array()
                else:
                    raise ValueError(f"it is not valid JSON (it starts with {start!r})")
            except ValueError as error:
                yield self._fault(error)._replace(ends_file=True)
                return

    def _outer_object(self) -> Iterator[Entry]:
        """A record, or an object that holds them. A list with a usual name streams, as do records by id."""
        cursor, before = self._cursor, self._count
        values: dict[str, object] = {}
        is_by_id = False
        cursor.take("{")
        while not cursor.take("}"):
            if not isinstance(key := cursor.value(is_held=not is_by_id), str) or not cursor.take(":"):
                raise ValueError("it is not valid JSON (a name and a colon are expected)")
            if is_by_id:
                yield _entry(self._number(), _with_id(key, cursor.value()))
            elif (header := self._header_of_list(key, values)) is not None:
                if self._count > before:
                    raise ValueError(f"it has a second list of records, {key!r}, which needs its own file")
                cursor.release()
                yield from self._array(header)
            else:
                if isinstance(values.get(key), dict):
                    raise ValueError(f"it has the key {key!r} twice")
                values[key] = cursor.value(is_held=True)
                if is_by_id := len(values) == _HELD_BY_ID and _is_keyed_by_id(values, self._fields):
                    yield from (_entry(self._number(), _with_id(*member)) for member in values.items())
                    cursor.release()
            cursor.take(",")
        cursor.release()
        if self._count == before:
            is_alone = self._count == 0 and not cursor.find(VISIBLE)
            if is_alone and self._is_record(values) and any(map(self._wraps_records, values.items())):
                raise ValueError(_BOTH)
            for record in _records_in(values, self._wanted, is_alone):
                yield _entry(self._number(), record)
        elif not is_by_id and self._is_record(values):
            raise ValueError(_BOTH)

    def _wraps_records(self, member: tuple[str, object]) -> bool:
        key, value = member
        first = value[0] if key.lower() in _WRAPPERS and isinstance(value, list) and value else None
        return isinstance(first, dict) and self._is_record(first)

    def _header_of_list(self, key: str, earlier: dict[str, object]) -> list[str] | None:
        """If a list of records comes next, the names that its rows go by: none for objects."""
        if key.lower() not in _WRAPPERS or self._is_record([*earlier, key]):
            return None
        if self._cursor.starts(_LIST_OF_OBJECTS):
            return []
        columns = earlier.get("columns")  # As pandas writes with orient="split".
        return (
            list(map(str, columns)) if isinstance(columns, list) and self._cursor.starts(r"\[\s*\[") else None
        )

    def _is_record(self, names: Collection[str]) -> bool:
        return recognised(self._fields, names) == len(self._fields)

    def _array(self, header: Sequence[str] = ()) -> Iterator[Entry]:
        cursor = self._cursor
        cursor.take("[")
        while not cursor.take("]"):
            if not cursor.find(VISIBLE):
                raise ValueError("the file ends before its closing bracket")
            try:
                value = cursor.value()
            except ValueError as error:
                yield self._fault(error)
                if not cursor.find(self._record_start, is_limited=False):  # The later records are not lost.
                    return
                continue
            if isinstance(value, list):
                if not header and self._count == 0 and self._is_record(names := list(map(str, value))):
                    header = names
                    cursor.take(",")
                    continue
                value = dict(zip(header, value, strict=False)) if header else self._wanted.name_items(value)
            elif isinstance(value, dict) and value and self._count == 0:
                # Quotes are escaped inside strings, so after damage this can only match an object.
                self._record_start = re.compile(rf'\{{\s*"{re.escape(next(iter(value)))}"')
            yield _entry(self._number(), value)
            cursor.take(",")

    def _fault(self, error: ValueError) -> Entry:
        if isinstance(error, TooLargeError):
            return too_large(self._number(), str(error))._replace(fix="Split it, or save it as JSON Lines")
        return Entry(self._number(), problem=str(error))

    def _number(self) -> int:
        self._count += 1
        return self._count


def _records_in(values: dict[str, Any], wanted: Wanted, is_alone: bool) -> Iterable[object]:
    """Gives an object's records. Only one that `is_alone` in its file can be columns, or keyed by id."""
    if is_alone and _is_keyed_by_id(values, wanted.texts):
        return (_with_id(*member) for member in values.items())
    if wanted.is_one_record(values):
        return [values]
    if is_alone and (rows := _rows_of_columns(values)):
        return rows
    if recognised(wanted.texts, values) == len(wanted.texts):
        return [values]
    lists = [
        value for value in values.values() if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    return lists[0] if len(lists) == 1 else [values]


def _is_keyed_by_id(values: Mapping[str, Any], fields: Sequence[Field]) -> bool:
    """pandas writes both {id: {field: value}} and {field: {id: value}}. The usual names tell which it is."""
    members = [value for value in values.values() if isinstance(value, dict)]
    if 2 * len(members) <= len(values):
        return False
    inner = {name for member in members for name in member}
    if all(map(str.isdigit, inner)):
        return False
    outside, inside = recognised(fields, values), recognised(fields, inner)
    return inside > outside or (not outside and len(members) == len(values))


def _with_id(key: str, record: object) -> object:
    """The key can be kept, as the field `id`."""
    return {**record, "id": record.get("id", key)} if isinstance(record, dict) else record


def _rows_of_columns(columns: dict[str, Any]) -> Sequence[object]:
    """From lists of one length, or objects that are matched by their keys. Otherwise there are none."""
    cells = list(columns.values())
    if isinstance(names := columns.get("columns"), list) and isinstance(rows := columns.get("data"), list):
        return [
            dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row for row in rows
        ]
    if cells and all(isinstance(column, dict) for column in cells):
        ids = dict.fromkeys(key for column in cells for key in column)
        if len(ids) * len(cells) <= 2 * sum(map(len, cells)):
            return [{name: column.get(key) for name, column in columns.items()} for key in ids]
    if len(cells) > 1 and all(isinstance(column, list) and len(column) == len(cells[0]) for column in cells):
        return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
    return []


JSONL = Format("jsonl", _matches_lines, _scan_lines, scan_span=_scan_lines)
JSON = Format(
    "json",
    _matches_document,
    lambda file, wanted: iter(_Document(file, wanted)),
    "record",
    held_whole="it is one JSON document",
)
