"""The pointer-generator's `.bin`: an 8-byte length before each Example, and no checksums."""

from collections.abc import Iterator

from tfpipe.core.limits import MAX_RECORD_BYTES
from tfpipe.files.example import CUT, from_example, starts_example, to_example, too_long
from tfpipe.files.fields import Texts
from tfpipe.files.file import File
from tfpipe.files.format import Entry, Format, damage
from tfpipe.files.wanted import Wanted

_HEADER_BYTES = 8


def to_length_prefixed(texts: Texts) -> bytes:
    payload = to_example(texts)
    return len(payload).to_bytes(_HEADER_BYTES, "little") + payload


def _matches(file: File, head: bytes) -> bool:
    length, rest = int.from_bytes(head[:_HEADER_BYTES], "little"), head[_HEADER_BYTES:]
    return starts_example(rest, length) or (
        length <= len(rest) and not from_example(rest[:length], 1, 0, 0).problem
    )


def _scan(file: File, wanted: Wanted) -> Iterator[Entry]:
    start = 0
    with file.open() as stream:
        for number, header in enumerate(iter(lambda: stream.read(_HEADER_BYTES), b""), 1):
            length = int.from_bytes(header, "little")
            if length > MAX_RECORD_BYTES or length == 0:
                problem = too_long(length) if length else "its header claims no bytes"
                yield damage(number, problem if len(header) == _HEADER_BYTES else CUT, start)
                return
            if len(payload := stream.read(length)) < length:
                yield damage(number, CUT, start)
                return
            end = start + _HEADER_BYTES + length
            yield from_example(payload, number, start, end)
            start = end


LENGTH_PREFIXED = Format("bin", _matches, _scan, "record")
