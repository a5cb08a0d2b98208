"""Text as lines, and plain text as a format with one record a line."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from tfpipe.fields import Field
from tfpipe.formats.file import MAX_RECORD_BYTES, OVER_THE_LIMIT, File
from tfpipe.formats.format import Entry, Format

TOO_LONG = "\ud800"  # Stands for a line over the limit. No valid text equals it.


def split_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Lines without their ends. A lone CR is text, unless it is how this file ends its lines."""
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
                if (size := size + len(part)) > MAX_RECORD_BYTES:
                    parts = []
                    yield TOO_LONG
    if last := "".join(parts):
        yield last.rstrip("\r")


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
        yield Entry(number, fields={"text": line}, problem=OVER_THE_LIMIT * (line == TOO_LONG))


PLAIN_TEXT = Format("text", lambda file, head: True, _scan)
