"""TFRecord: a length and a payload, each followed by its checksum."""

import itertools
import re
import struct
import zlib
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import google_crc32c
import numpy as np
import numpy.typing as npt

from tfpipe.core.errors import DataError
from tfpipe.core.limits import MAX_RECORD_BYTES
from tfpipe.core.storage import BUFFER_BYTES, reading
from tfpipe.files.example import CUT, from_example, starts_example, to_example, too_long
from tfpipe.files.fields import Texts
from tfpipe.files.file import File
from tfpipe.files.format import Entry, Format, damage
from tfpipe.files.wanted import Wanted

_LENGTH = struct.Struct("<Q")
HEADER_BYTES, _CHECKSUM_BYTES = 12, 4
# A short length, a checksum, an Example's first byte.
_LIKELY_HEADER = re.compile(rb"(?s)(?=.{4}\0{4}.{4}\n)")
_CORRUPT = "its header is corrupt (its checksum does not match)"
_LONG_GAP_BYTES = 2**16

FRAMING_BYTES = HEADER_BYTES + _CHECKSUM_BYTES
CHECKSUM_MASK = 0xA282EAD8


class Frame(NamedTuple):
    """A record's place and payload, or what is wrong there."""

    start: int
    end: int
    payload: bytes = b""
    problem: str = ""
    ends_file: bool = False


def frames(stream: BinaryIO, start: int = 0) -> Iterator[Frame]:
    """Reads and checks records. `stream` stands at the byte `start`.

    TensorFlow's own errors name no file, and it misses some cuts. So this is the one reader in Python.
    """
    while header := stream.read(HEADER_BYTES):
        if problem := _header_problem(header):
            ends_file = problem == CUT or not stream.seekable()
            if problem == _CORRUPT and not ends_file:
                problem += _gap(stream, start)
            yield Frame(start, start, problem=problem, ends_file=ends_file)
            if ends_file or (start := find_next_record(stream, start + 1)) < 0:
                return
            continue
        (length,) = _LENGTH.unpack_from(header)
        payload, checksum = stream.read(length), stream.read(_CHECKSUM_BYTES)
        end = start + length + FRAMING_BYTES
        if len(checksum) < _CHECKSUM_BYTES:
            yield Frame(start, end, problem=CUT, ends_file=True)
        elif checksum != _checksum(payload):
            yield Frame(start, end, problem="it is corrupt (its checksum does not match)")
        else:
            yield Frame(start, end, payload)
        start = end


def good_frames(path: Path) -> Iterator[Frame]:
    """Reads a plain file, and raises a `DataError` at any damage."""
    with reading(path), path.open("rb", BUFFER_BYTES) as stream:
        for number, frame in enumerate(frames(stream), 1):
            if frame.problem:
                raise DataError(path, frame.problem, "Copy the file again.", number, frame.start, "record")
            yield frame


def payloads_in(path: Path) -> Iterator[bytes]:
    return (frame.payload for frame in good_frames(path))


def spans_in(path: Path) -> npt.NDArray[np.int64]:
    """[records, 2]: where each starts and ends."""
    edges = array("q", itertools.chain([0], (frame.end for frame in good_frames(path))))
    return np.stack([edges[:-1], edges[1:]], 1)


def to_tfrecord(texts: Texts) -> bytes:
    """Frames one record. Unlike TensorFlow's writer, this leaves a full disk an ordinary `OSError`."""
    return framed(to_example(texts))


def framed(payload: bytes) -> bytes:
    length = _LENGTH.pack(len(payload))
    return b"".join([length, _checksum(length), payload, _checksum(payload)])


def starts_with_header(head: bytes) -> bool:
    """Whether a file that starts with these bytes is plain TFRecord, with a first record of a sane size."""
    return not _header_problem(head[:HEADER_BYTES])


def _matches(file: File, head: bytes) -> bool:
    if len(head) < HEADER_BYTES:
        return False
    # Any sign is enough, so that damage to another is reported as damage.
    if checksum_matches(head) or starts_example(head[HEADER_BYTES:], _LENGTH.unpack_from(head)[0]):
        return True
    later = (head[match.start() : match.start() + HEADER_BYTES] for match in _LIKELY_HEADER.finditer(head))
    return head[: _LENGTH.size].count(0) >= 3 and any(map(checksum_matches, later))


def _scan(file: File, wanted: Wanted) -> Iterator[Entry]:
    with file.open() as stream:
        for number, frame in enumerate(frames(stream), 1):
            if frame.problem:
                yield damage(number, frame.problem, frame.start, frame.ends_file)
            else:
                yield from_example(frame.payload, number, frame.start, frame.end)


def find_next_record(stream: BinaryIO, start: int) -> int:
    """Moves to the next undamaged header, and returns its place: -1 if there is none."""
    stream.seek(start)
    window = b""
    while chunk := stream.read(2**20):
        kept = window[-HEADER_BYTES:]
        start, window = start + len(window) - len(kept), kept + chunk
        for match in _LIKELY_HEADER.finditer(window):
            if not _header_problem(window[match.start() : match.start() + HEADER_BYTES]):
                stream.seek(start + match.start())
                return start + match.start()
    return -1


def _gap(stream: BinaryIO, start: int) -> str:
    """The records in a damaged stretch cannot be counted, so a long one is given by its size."""
    with suppress(EOFError, OSError, zlib.error):  # They are reported when the reader gets there.
        find_next_record(stream, start + 1)
        if (size := stream.tell() - start) > _LONG_GAP_BYTES:
            return f", and any records in the {size:,} bytes from there are lost"
    return ""


def _header_problem(header: bytes) -> str:
    if len(header) < HEADER_BYTES:
        return CUT
    if not checksum_matches(header):
        return _CORRUPT
    (length,) = _LENGTH.unpack_from(header)
    return too_long(length) if length > MAX_RECORD_BYTES else ""


def checksum_matches(header: bytes) -> bool:
    return header[_LENGTH.size : HEADER_BYTES] == _checksum(header[: _LENGTH.size])


def _checksum(data: bytes) -> bytes:
    """The format's masked CRC-32C."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + CHECKSUM_MASK) & 0xFFFFFFFF)


TFRECORD = Format("tfrecord", _matches, _scan, "record")
