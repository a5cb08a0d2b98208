"""TFRecord: a length and a payload, each followed by its checksum."""

import itertools
import os
import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import google_crc32c
import numpy as np
import numpy.typing as npt

from tfpipe.fields import Field, Texts
from tfpipe.formats.example import CUT, from_example, starts_example, to_example, too_long
from tfpipe.formats.file import File
from tfpipe.formats.format import Entry, Format, damage
from tfpipe.limits import MAX_RECORD_BYTES
from tfpipe.storage import reading

_LENGTH = struct.Struct("<Q")
_HEADER_BYTES, _CHECKSUM_BYTES = 12, 4
# A short length, a checksum, an Example's first byte.
_LIKELY_HEADER = re.compile(rb"(?s)(?=.{4}\0{4}.{4}\n)")

PAYLOAD = slice(_HEADER_BYTES, -_CHECKSUM_BYTES)  # Of a framed record.
FRAMING_BYTES = _HEADER_BYTES + _CHECKSUM_BYTES


def to_tfrecord(texts: Texts) -> bytes:
    """Frames one record. Unlike TensorFlow's writer, this leaves a full disk an ordinary `OSError`."""
    payload = to_example(texts)
    return b"".join([header_for(len(payload)), payload, _checksum(payload)])


def header_for(length: int) -> bytes:
    return _LENGTH.pack(length) + _checksum(_LENGTH.pack(length))


def spans_if_undamaged(path: Path) -> npt.NDArray[np.int64]:
    """[records, 2]: where each starts and ends. It checks nothing, so it is for files already checked."""
    edges = array("q", [0])
    with reading(path), path.open("rb") as stream:
        while length := stream.read(_LENGTH.size):
            rest = _LENGTH.unpack(length)[0] + 2 * _CHECKSUM_BYTES
            edges.append(stream.seek(rest, os.SEEK_CUR))
    return np.stack([edges[:-1], edges[1:]], 1)


def payloads_if_undamaged(path: Path) -> Iterator[bytes]:
    with reading(path), path.open("rb") as stream:
        while header := stream.read(_HEADER_BYTES):
            yield stream.read(_LENGTH.unpack_from(header)[0])
            stream.read(_CHECKSUM_BYTES)


def is_undamaged(record: bytes) -> bool:
    """Whether one framed record's payload matches its checksum."""
    return record[-_CHECKSUM_BYTES:] == _checksum(record[PAYLOAD])


def starts_with_header(head: bytes) -> bool:
    """Whether a file that starts with these bytes is plain TFRecord, with a first record of a sane size."""
    return not _header_problem(head[:_HEADER_BYTES])


def _matches(file: File, head: bytes) -> bool:
    if len(head) < _HEADER_BYTES:
        return False
    # Any sign is enough, so that damage to another is reported as damage.
    if _checksum_matches(head) or starts_example(head[_HEADER_BYTES:], _LENGTH.unpack_from(head)[0]):
        return True
    later = (head[match.start() : match.start() + _HEADER_BYTES] for match in _LIKELY_HEADER.finditer(head))
    return head[: _LENGTH.size].count(0) >= 3 and any(map(_checksum_matches, later))


def _scan(file: File, fields: Sequence[Field]) -> Iterator[Entry]:
    """Checks every record here: TensorFlow's own errors name no file, and it misses some cuts."""
    start = 0
    with file.open() as stream:
        for number in itertools.count(1):
            if not (header := stream.read(_HEADER_BYTES)):
                return
            if problem := _header_problem(header):
                ends_file = problem == CUT or not stream.seekable()
                yield damage(number, problem, start, ends_file)
                if ends_file or (start := _find_next_record(stream, start + 1)) < 0:
                    return
                continue
            (length,) = _LENGTH.unpack_from(header)
            payload, checksum = stream.read(length), stream.read(_CHECKSUM_BYTES)
            end = start + _HEADER_BYTES + length + _CHECKSUM_BYTES
            if len(checksum) < _CHECKSUM_BYTES:
                yield damage(number, CUT, start)
            elif checksum != _checksum(payload):
                yield damage(number, "it is corrupt (its checksum does not match)", start, ends_file=False)
            else:
                yield from_example(payload, number, start, end)
            start = end


def _find_next_record(stream: BinaryIO, start: int) -> int:
    """Moves to the next undamaged header, and returns its place: -1 if there is none."""
    stream.seek(start)
    window = b""
    while chunk := stream.read(2**20):
        kept = window[-_HEADER_BYTES:]
        start, window = start + len(window) - len(kept), kept + chunk
        for match in _LIKELY_HEADER.finditer(window):
            if not _header_problem(window[match.start() : match.start() + _HEADER_BYTES]):
                return stream.seek(start + match.start())
    return -1


def _header_problem(header: bytes) -> str:
    if len(header) < _HEADER_BYTES:
        return CUT
    if not _checksum_matches(header):
        return "its header is corrupt (its checksum does not match)"
    (length,) = _LENGTH.unpack_from(header)
    return too_long(length) if length > MAX_RECORD_BYTES else ""


def _checksum_matches(header: bytes) -> bool:
    return header[_LENGTH.size : _HEADER_BYTES] == _checksum(header[: _LENGTH.size])


def _checksum(data: bytes) -> bytes:
    """The format's masked CRC-32C."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


TFRECORD = Format("tfrecord", _matches, _scan, "record")
