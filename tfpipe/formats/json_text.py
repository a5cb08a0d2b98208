"""JSON Lines, and JSON in other layouts: an array, an object that wraps one, or objects over many lines."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from tfpipe.fields import Field, as_fields, recognised
from tfpipe.formats.chat import CONVERSATIONS
from tfpipe.formats.file import MAX_RECORD_BYTES, OVER_THE_LIMIT, BrokenFileError, File
from tfpipe.formats.format import Entry, Format
from tfpipe.formats.kept import Number
from tfpipe.formats.lines import TOO_LONG, split_lines

# Numbers keep their spelling, since a title may well be 2020 or 1.50.
_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None, strict=False)
_MIN_SIGNS = 2  # JSON is UTF-8 by definition, so one stray byte is taken for damage.
_TOO_DEEP = "its JSON is nested too deeply"

_OBJECT = r'\{\s*["}]'
_ARRAY = r"\[\s*(?:\{|\[|\]\s*$)"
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
_VISIBLE = re.compile(r"[^\s\ufeff]")  # Files joined with `cat` keep their byte-order marks.
_LONGEST_LITERAL = len(r"\ud83d\ude00")


def _matches_lines(file: File, head: bytes) -> bool:
    """Any early line will do, so that a bad first one is reported, and can be skipped, like the rest."""
    text = file.preview(head).lstrip()[:512]
    search = re.match if file.suffix in (".csv", ".tsv") else re.search
    return search(rf"(?m)^\s*{_OBJECT}", text) is not None


def _scan_lines(file: File, fields: Sequence[Field]) -> Iterator[Entry]:
    for number, line in enumerate(split_lines(file.text(_MIN_SIGNS)), 1):
        if line == TOO_LONG:
            yield Entry(number, problem=OVER_THE_LIMIT)
        elif text := line.removeprefix("\ufeff").strip():
            try:
                yield _entry(number, _DECODER.decode(text))
            except json.JSONDecodeError as error:
                yield Entry(number, problem=f"it is not one JSON object ({error.msg}: column {error.colno})")
            except RecursionError:
                yield Entry(number, problem=_TOO_DEEP)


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


def _rows_of_columns(columns: dict[str, Any]) -> list[dict[str, object]]:
    """None unless all values are lists, or as pandas writes them objects, of one length."""
    cells = [list(column.values()) if isinstance(column, dict) else column for column in columns.values()]
    if len(cells) < 2 or not all(
        isinstance(column, list) and len(column) == len(cells[0]) for column in cells
    ):
        return []
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


class _Cursor:
    """A place in a stream of JSON, of which little more than one value is in memory."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text, self._at = "", 0
        self._fault: BrokenFileError | None = None

    def find(self, pattern: re.Pattern[str]) -> str:
        """Moves to the next match, and returns its first character: none at the end of the file."""
        while not (match := pattern.search(self._text, self._at)):
            self._at = max(self._at, len(self._text) - 256)  # A match may straddle two pieces.
            if not self._read_more():
                return ""
        self._at = match.start()
        return match[0][0]

    def take(self, expected: str) -> bool:
        found = self.find(_VISIBLE) == expected
        self._at += found
        return found

    def starts(self, pattern: str) -> bool:
        self.find(_VISIBLE)
        while len(self._text) - self._at < 256 and not self._fault and self._read_more():
            pass
        return re.compile(pattern).match(self._text, self._at) is not None

    def value(self) -> object:
        """Raises ValueError with what is wrong, after moving past the value's first character."""
        self.find(_VISIBLE)
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except RecursionError:
                problem = _TOO_DEEP
            except json.JSONDecodeError as error:
                problem = f"it is not valid JSON ({error.msg.removesuffix(' at')})"
                if error.msg.startswith("Unterminated") or error.pos >= len(self._text) - _LONGEST_LITERAL:
                    if len(self._text) - self._at > MAX_RECORD_BYTES:
                        problem = OVER_THE_LIMIT
                    elif self._read_more():
                        continue
            self._at += 1
            raise ValueError(problem)

    def _read_more(self) -> bool:
        """Doubles what is in hand, so that parsing a long value again and again stays linear."""
        if self._fault:
            raise self._fault
        rest, pieces, size = self._text[self._at :], [], 0
        try:
            for piece in self._pieces:
                pieces.append(piece)
                if (size := size + len(piece)) > min(len(rest), MAX_RECORD_BYTES - len(rest)):
                    break
        except BrokenFileError as fault:
            self._fault = fault  # The values before it come first.
        self._text, self._at = "".join([rest, *pieces]), 0
        return size > 0 or self._fault is not None


class _Document:
    def __init__(self, file: File, fields: Sequence[Field]) -> None:
        self._cursor, self._fields = _Cursor(file.text(_MIN_SIGNS)), fields
        self._count = 0
        self._record_start = re.compile(r'\{\s*"')

    def __iter__(self) -> Iterator[Entry]:
        while start := self._cursor.find(_VISIBLE):
            try:
                if start == "{":
                    yield from self._outer_object()
                elif start == "[":
                    yield from self._array()
                else:
                    raise ValueError(f"it is not valid JSON (it starts with {start!r})")
            except ValueError as error:
                yield Entry(self._number(), problem=str(error), ends_file=True)
                return

    def _outer_object(self) -> Iterator[Entry]:
        """A record, or a wrapper such as {"data": [...]}, whose array streams if it has a usual name."""
        cursor, before = self._cursor, self._count
        values: dict[str, object] = {}
        cursor.take("{")
        while not cursor.take("}"):
            if not isinstance(key := cursor.value(), str) or not cursor.take(":"):
                raise ValueError("it is not valid JSON (a name and a colon are expected)")
            is_wrapper = key.lower() in _WRAPPERS and not self._is_record([*values, key])
            if is_wrapper and cursor.starts(_LIST_OF_OBJECTS):
                if self._count > before:
                    raise ValueError(f"it has a second list of records, {key!r}, which needs its own file")
                yield from self._array()
            else:
                values[key] = cursor.value()
            cursor.take(",")
        if self._count > before and self._is_record(values):
            raise ValueError("both an object and a list inside it could be the records")
        if self._count == before:
            lists = [
                value
                for key, value in values.items()
                if isinstance(value, list) and value and isinstance(value[0], dict)
                if not (key in CONVERSATIONS and value[0].keys() & {"role", "value"})
            ]
            records = lists[0] if len(lists) == 1 and not self._is_record(values) else [values]
            is_alone = self._count == 0 and not cursor.find(_VISIBLE)
            for record in (is_alone and _rows_of_columns(values)) or records:
                yield _entry(self._number(), record)

    def _is_record(self, names: Collection[str]) -> bool:
        return recognised(self._fields, names) == len(self._fields)

    def _array(self) -> Iterator[Entry]:
        cursor = self._cursor
        cursor.take("[")
        header: list[str] = []
        while not cursor.take("]"):
            if not cursor.find(_VISIBLE):
                raise ValueError("the file ends before its closing bracket")
            try:
                value = cursor.value()
            except ValueError as error:
                yield Entry(self._number(), problem=str(error))
                if not cursor.find(self._record_start):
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

    def _number(self) -> int:
        self._count += 1
        return self._count


JSONL = Format("jsonl", _matches_lines, _scan_lines)
JSON = Format("json", _matches_document, lambda file, fields: iter(_Document(file, fields)), "record")
