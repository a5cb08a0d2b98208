"""Text as lines, and plain text as a format with one record a line."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from tfpipe.fields import Field
from tfpipe.formats.file import BrokenFileError, File
from tfpipe.formats.format import Entry, Format, too_large
from tfpipe.limits import MAX_BLANK_LINES, MAX_RECORD_BYTES

TOO_LONG = "\ud800"  # Stands for a line over the limit. No valid text equals it.

_FILLED = re.compile(r'[^\s,;|"]')  # A spreadsheet writes an empty row as its separators.
_BLANK_SHARE = MAX_RECORD_BYTES // MAX_BLANK_LINES
_TOO_BLANK = (
    f"its blank lines in a row pass the limit of {MAX_BLANK_LINES:,}, or {MAX_RECORD_BYTES >> 20} MiB"
)


def split_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Lines without their ends. A lone CR is text, unless it is how this file ends its lines."""
    room = MAX_RECORD_BYTES  # For blank lines in a row, of which a short one counts as much as a full share.
    for line in _lines(pieces):
        room = MAX_RECORD_BYTES if _FILLED.search(line) else room - max(len(line), _BLANK_SHARE)
        if room < 0:
            raise BrokenFileError(_TOO_BLANK)
        yield line


def _lines(pieces: Iterable[str]) -> Iterator[str]:
    parts: list[str] = []
    size = 0
    for piece in _with_lf(iter(pieces)):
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


def _with_lf(pieces: Iterator[str]) -> Iterator[str]:
    for first in pieces:
        if "\r" in first or "\n" in first:
            break
        yield first
    else:
        return
    if len(re.findall("\r(?=[^\r\n])", first)) <= first.count("\n"):
        yield from itertools.chain([first], pieces)
        return
    after_cr = False
    for piece in filter(None, itertools.chain([first], pieces)):
        yield re.sub("\r\n?", "\n", piece.removeprefix("\n") if after_cr else piece)
        after_cr = piece.endswith("\r")


def _scan(file: File, fields: Sequence[Field]) -> Iterator[Entry]:
    for number, line in enumerate(split_lines(file.text()), 1):
        yield too_large(number) if line == TOO_LONG else Entry(number, fields={"text": line})


PLAIN_TEXT = Format("text", lambda file, head: True, _scan)
