"""Delimited text as rows of cells.

Valid CSV is read as RFC 4180 says. Where a quote breaks its rules it is kept as text, which the `csv` module
cannot do: that drops the quote, or swallows the rows after it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tfpipe.core.limits import MAX_COLUMNS, MAX_RECORD_BYTES
from tfpipe.files.file import BrokenFileError
from tfpipe.files.lines import TOO_LONG

_OPENING = re.compile(' *"')
_STRICT = re.compile('[^"]*+(?:""[^"]*+)*+')
_WITH_INNER_QUOTES = re.compile(r'(?:[^"\\]+|""|\\"(?=.)|\\|(?<=[\s(\[])"[^"]*")*+')


class Lines:
    """Lines by index, read on demand and kept until they are released."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._kept: dict[int, str] = {}
        self._read = self._released = 0
        self.fault: BrokenFileError | None = None  # Why they ended early.

    def __getitem__(self, index: int) -> str:
        while self._read <= index:
            try:
                self._kept[self._read] = next(self._lines)
            except StopIteration:
                raise IndexError(index) from None
            except BrokenFileError as fault:
                self.fault = fault
                raise IndexError(index) from None
            self._read += 1
        return self._kept[index]

    def has(self, index: int) -> bool:
        try:
            self[index]
        except IndexError:
            return False
        return True

    def release(self, before: int) -> None:
        for index in range(self._released, before):
            del self._kept[index]
        self._released = before


class Row(NamedTuple):
    lines: range
    cells: list[str]
    bare_quotes: bool = False
    unclosed: bool = False  # A quote is open when the file ends.


class _TooLongError(Exception):
    """A quote is still open at the limit."""


class _Cell(NamedTuple):
    text: str
    line: int  # Where it ends.
    column: int


class RowReader:
    def __init__(self, lines: Lines, delimiter: str, quoted: bool = True) -> None:
        self.lines, self.delimiter, self.quoted = lines, delimiter, quoted
        self._closing = re.compile(f'" *(?={re.escape(delimiter)}|$)')

    def rows(self, first_line: int) -> Iterator[Row]:
        """Leaves out the rows that hold nothing."""
        while self.lines.has(first_line):
            if not self.lines[first_line].strip(f"{self.delimiter} "):
                first_line += 1
                continue
            row = self._row(first_line)
            first_line = row.lines.stop
            if any(map(str.strip, row.cells)):
                yield row

    def unquoted(self, index: int) -> Row:
        return Row(range(index, index + 1), self.lines[index].split(self.delimiter, MAX_COLUMNS))

    def _row(self, first: int) -> Row:
        if not self.quoted or '"' not in self.lines[first]:
            return self.unquoted(first)
        cells, bare_quotes, unclosed = list[str](), False, False
        index, column = first, 0
        while column <= len(line := self.lines[index]) and len(cells) <= MAX_COLUMNS:
            cell = None
            if opening := _OPENING.match(line, column):
                try:
                    cell = self._in_quotes(index, opening.end(), _STRICT)
                    bare_quotes |= cell is None
                    cell = cell or self._in_quotes(index, opening.end(), _WITH_INNER_QUOTES)
                except IndexError:
                    unclosed = not bare_quotes
                except _TooLongError:
                    return Row(range(first, first + 1), [TOO_LONG], unclosed=True)
            if cell is None:
                end = len(line) if (found := line.find(self.delimiter, column)) < 0 else found
                cell = _Cell(line[column:end], index, end)
                bare_quotes |= '"' in cell.text
            cells.append(cell.text)
            index, column = cell.line, cell.column + 1
        return Row(range(first, index + 1), cells, bare_quotes, unclosed)

    def _in_quotes(self, index: int, column: int, body: re.Pattern[str]) -> _Cell | None:
        """The cell that starts here, if a quote closes it just before a delimiter or a line's end."""
        parts, size = [], 0
        while size <= MAX_RECORD_BYTES and (line := self.lines[index]) != TOO_LONG:
            end = match.end() if (match := body.match(line, column)) else column
            parts.append(line[column:end])
            if end < len(line):
                if not (closing := self._closing.match(line, end)):
                    return None
                text = "\n".join(parts).replace('""', '"')
                return _Cell(text if body is _STRICT else text.replace('\\"', '"'), index, closing.end())
            index, column, size = index + 1, 0, size + len(line) + 32  # A line costs memory even if empty.
        raise _TooLongError
