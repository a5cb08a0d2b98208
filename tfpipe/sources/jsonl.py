"""JSON Lines: one object a line."""

import json
import re
from collections.abc import Iterator
from typing import BinaryIO

from tfpipe.sources.format import Entry, Format
from tfpipe.sources.lines import encoding_of, scan_lines

# Numbers keep their spelling, since a title may well be 2020 or 1.50.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def _matches(head: bytes) -> bool:
    """Any early line will do, so that a bad first one is reported, and can be skipped, like the rest."""
    text = head.decode(encoding_of(head), "replace").lstrip()
    return not text.startswith("[") and re.search(r'^\s*\{\s*["}]', text, re.MULTILINE) is not None


def _scan(stream: BinaryIO) -> Iterator[Entry]:
    for line in scan_lines(stream):
        if line.problem:
            yield line
        # Files joined with `cat` keep their byte-order marks.
        elif text := str(line.fields["text"]).removeprefix("\ufeff").strip():
            yield _parse(text, line.number)


def _parse(text: str, number: int) -> Entry:
    try:
        value = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        return Entry(number, problem=f"it is not one JSON object ({error.msg}: column {error.colno})")
    except RecursionError:
        return Entry(number, problem="its JSON is nested too deeply")
    return (
        Entry(number, fields=value)
        if isinstance(value, dict)
        else Entry(number, problem="it is not a JSON object")
    )


JSONL = Format("jsonl", _matches, _scan)
