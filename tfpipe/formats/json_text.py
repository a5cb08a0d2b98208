"""JSON Lines, and JSON in other layouts: an array, an object that holds the records, or indented objects."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from tfpipe.fields import Field, as_fields, recognised
from tfpipe.formats.file import BrokenFileError, File
from tfpipe.formats.format import Entry, Format, too_large
from tfpipe.formats.json_cursor import (
    DECODER,
    TOO_DEEP,
    TOO_MANY_VALUES,
    VISIBLE,
    Cursor,
    TooLargeError,
    count_values,
)
from tfpipe.formats.json_layouts import is_keyed_by_id, records_in, with_id
from tfpipe.formats.lines import TOO_LONG, split_lines
from tfpipe.limits import MAX_JSON_VALUES, MAX_RECORD_BYTES

_MIN_SIGNS = 2  # JSON is UTF-8 by definition, so one stray byte is taken for damage.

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


def _matches_lines(file: File, head: bytes) -> bool:
    """Any early line will do, so that a bad first one is reported, and can be skipped, like the rest."""
    text = file.preview(head).lstrip()[:512]
    search = re.match if file.suffix in (".csv", ".tsv") else re.search
    return search(rf"(?m)^\s*{_OBJECT}", text) is not None


def _scan_lines(file: File, fields: Sequence[Field]) -> Iterator[Entry]:
    for number, line in enumerate(split_lines(file.text(_MIN_SIGNS)), 1):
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
        for piece in file.text(_MIN_SIGNS):
            if in_first:
                start, line_end, piece = piece.partition("\n")
                in_first, size = not line_end, size + len(start)
            if piece.strip() or size > MAX_RECORD_BYTES:
                return bool(piece.strip())
    return False


class _Document:
    def __init__(self, file: File, fields: Sequence[Field]) -> None:
        self._cursor, self._fields = Cursor(file.text(_MIN_SIGNS)), fields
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
                yield _entry(self._number(), with_id(key, cursor.value()))
            elif (header := self._header_of_list(key, values)) is not None:
                if self._count > before:
                    raise ValueError(f"it has a second list of records, {key!r}, which needs its own file")
                cursor.release()
                yield from self._array(header)
            else:
                if isinstance(values.get(key), dict):
                    raise ValueError(f"it has the key {key!r} twice")
                values[key] = cursor.value(is_held=True)
                if is_by_id := len(values) == _HELD_BY_ID and is_keyed_by_id(values, self._fields):
                    yield from (_entry(self._number(), with_id(*member)) for member in values.items())
                    cursor.release()
            cursor.take(",")
        cursor.release()
        if self._count == before:
            is_alone = self._count == 0 and not cursor.find(VISIBLE)
            if is_alone and self._is_record(values) and any(map(self._wraps_records, values.items())):
                raise ValueError(_BOTH)
            for record in records_in(values, self._fields, is_alone):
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
                value = dict(zip(header, value, strict=False)) if header else as_fields(value)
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


JSONL = Format("jsonl", _matches_lines, _scan_lines)
JSON = Format("json", _matches_document, lambda file, fields: iter(_Document(file, fields)), "record")
