"""Text as lines, and plain text as two formats: with a record for each line, or for the whole file."""

import itertools
import re
from collections.abc import Iterable, Iterator

from tfpipe.core.limits import MAX_BLANK_LINES, MAX_RECORD_BYTES
from tfpipe.files.file import BrokenFileError, File
from tfpipe.files.format import Entry, Format, Span, too_large
from tfpipe.files.wanted import Wanted

TOO_LONG = "\ud800"  # Stands for a line over the limit. No valid text equals it.

_OVERSHOOT_BYTES = 2**14  # Most lines end within it, which saves a request.
_FILLED = re.compile(r'[^\s,;|"]')  # A spreadsheet writes an empty row as its separators.
_QUOTED_CELL = re.compile(r'(?<![^,;|\t\r\n])"(?:[^"]++|"")*+(?:"|\Z)')
_BLANK_SHARE = MAX_RECORD_BYTES // MAX_BLANK_LINES
_TOO_BLANK = (
    f"its blank lines in a row pass the limit of {MAX_BLANK_LINES:,}, or {MAX_RECORD_BYTES >> 20} MiB"
)


def split_lines(pieces: Iterable[str], has_cells: bool = False) -> Iterator[str]:
    """Lines without their ends. A lone CR is text, unless the file has no LF outside its quoted cells."""
    room = MAX_RECORD_BYTES  # For blank lines in a row, of which a short one counts as much as a full share.
    for line in _lines(_with_lf(iter(pieces), has_cells)):
        room = MAX_RECORD_BYTES if _FILLED.search(line) else room - max(len(line), _BLANK_SHARE)
        if room < 0:
            raise BrokenFileError(_TOO_BLANK)
        yield line


def _lines(pieces: Iterable[str]) -> Iterator[str]:
    parts: list[str] = []
    size = 0
    for piece in pieces:
        for number, part in enumerate(piece.split("\n")):
            if number:
                if size <= MAX_RECORD_BYTES:
                    yield "".join(parts).rstrip("\r")
                parts, size = [], 0
            if size <= MAX_RECORD_BYTES:
                parts.append(part)
                if (size := size + size_in_bytes(part)) > MAX_RECORD_BYTES:
                    parts = []
                    yield TOO_LONG
    if last := "".join(parts):
        yield last.rstrip("\r")


def size_in_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _with_lf(pieces: Iterator[str], has_cells: bool) -> Iterator[str]:
    """Looks for an LF as far as one line may reach."""
    first, size = [], 0
    try:
        for piece in pieces:
            first.append(piece)
            if "\n" in piece or (size := size + len(piece)) > MAX_RECORD_BYTES:
                break
    except BrokenFileError:
        yield from first
        raise
    start = "".join(first)
    if "\n" in (_QUOTED_CELL.sub("", start) if has_cells and "\r" in start else start) or "\r" not in start:
        yield from itertools.chain(first, pieces)
        return
    after_cr = False
    for piece in filter(None, itertools.chain(first, pieces)):
        yield re.sub("\r\n?", "\n", piece.removeprefix("\n") if after_cr else piece)
        after_cr = piece.endswith("\r")


def lines_of(file: File, span: Span | None, strays: int = 0) -> Iterator[str]:
    """All its lines, or those that start in a span."""
    if span is None:
        return split_lines(file.text(strays))
    start, content = _whole_lines(file, span)
    text = file.decoded(content, strays)
    return split_lines([text if start else text.removeprefix("\ufeff")])


def line_starts(file: File, span: Span) -> list[int]:
    """The bytes at which the lines of a span start."""
    start, content = _whole_lines(file, span)
    return [start, *(start + end.end() for end in re.finditer(b"\n", content))]


def _whole_lines(file: File, span: Span) -> tuple[int, bytes]:
    """Where the first line in a span starts, and the lines, each with an LF. One over the limit is cut."""
    at = max(span.start - 1, 0)
    content, edge = file.stretch(at, span.end + _OVERSHOOT_BYTES), span.end - 1 - at
    first = content.find(b"\n", 0, edge) + 1 if span.start else 0
    if span.start and not first:
        return span.start, b""
    while (last := content.find(b"\n", edge)) < 0:
        beyond = len(content) - edge
        if beyond > MAX_RECORD_BYTES or not (
            more := file.stretch(at + len(content), at + len(content) + 3 * beyond)
        ):
            return at + first, content[first:] + b"\n"
        content += more
    return at + first, content[first : last + 1]


def _scan(file: File, wanted: Wanted, span: Span | None = None) -> Iterator[Entry]:
    for number, line in enumerate(lines_of(file, span), 1):
        yield too_large(number) if line == TOO_LONG else Entry(number, fields={"text": line})


def _scan_whole(file: File, wanted: Wanted) -> Iterator[Entry]:
    pieces, size = [], 0
    for piece in _with_lf(file.text(), has_cells=False):
        pieces.append(piece)
        if (size := size + size_in_bytes(piece)) > MAX_RECORD_BYTES:
            yield too_large(None)
            return
    yield Entry(None, fields={"text": "".join(pieces).replace("\r\n", "\n")})


WHOLE_TEXT = Format("whole text", lambda file, head: True, _scan_whole)
PLAIN_TEXT = Format("text", lambda file, head: True, _scan, scan_span=_scan)
