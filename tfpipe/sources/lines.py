"""The lines of a text file, as people save it."""

import codecs
import io
from collections.abc import Iterator
from typing import BinaryIO, cast

from tfpipe.sources.format import MAX_RECORD_BYTES, Entry

NOT_UNICODE = "it is not valid UTF-8"


def encoding_of(head: bytes) -> str:
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def scan_lines(stream: BinaryIO) -> Iterator[Entry]:
    """One entry for each line, with the field `text`. Invalid bytes become lone surrogates."""
    encoding = encoding_of(cast(io.BufferedReader, stream).peek(2))
    number = 0
    with io.TextIOWrapper(stream, encoding, "surrogateescape") as lines:
        try:
            for number, line in enumerate(iter(lambda: lines.readline(MAX_RECORD_BYTES), ""), 1):
                if len(line) == MAX_RECORD_BYTES:
                    problem = f"it is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"
                    yield Entry(number, problem=problem, ends_file=True)
                    return
                yield Entry(number, fields={"text": line.removesuffix("\n")})
        except UnicodeError:
            yield Entry(number + 1, problem="the UTF-16 text is broken here or soon after", ends_file=True)
