"""TFRecord: a length and a payload, each followed by its checksum."""

import itertools
import struct
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import google_crc32c
import tensorflow as tf

from tfpipe.sources.example import CUT, from_example, starts_example, to_example, too_long
from tfpipe.sources.format import MAX_RECORD_BYTES, Entry, Format
from tfpipe.sources.indexed import IndexedSource, Run, collect

_LENGTH = struct.Struct("<Q")
_HEADER_BYTES, _CHECKSUM_BYTES = 12, 4
_BUFFER_BYTES = 32 * 1024  # Runs are short, and what is read past their end is wasted.


class TFRecordSource(IndexedSource):
    def _read(self, runs: tf.data.Dataset, sizes: tf.Tensor) -> tf.Tensor:
        def read_run(run: Run) -> tf.data.Dataset:
            # The public TFRecordDataset is this operation without the offsets.
            variant = tf.raw_ops.TFRecordDatasetV2(
                filenames=[run.path], byte_offsets=[run.start], compression_type="", buffer_size=_BUFFER_BYTES
            )
            return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string)).take(run.records)

        return collect(runs.flat_map(read_run), tf.size(sizes, tf.int64))


def to_tfrecord(texts: Mapping[str, str]) -> bytes:
    """One framed record. Written with `open`, a full disk is an ordinary `OSError`."""
    payload = to_example(texts)
    length = _LENGTH.pack(len(payload))
    return b"".join([length, _checksum(length), payload, _checksum(payload)])


def _matches(head: bytes) -> bool:
    if len(head) < _HEADER_BYTES:
        return False
    # Either sign is enough, so that damage to the other is reported as damage.
    return _header_is_sound(head) or starts_example(head[_HEADER_BYTES:], _LENGTH.unpack_from(head)[0])


def _scan(stream: BinaryIO) -> Iterator[Entry]:
    """Checks every record here: TensorFlow's own errors name no file, and it misses some cuts."""
    start = 0
    for number in itertools.count(1):
        if not (header := stream.read(_HEADER_BYTES)):
            return
        if problem := _header_problem(header):
            yield Entry(number, start, problem=problem, ends_file=True)
            return
        (length,) = _LENGTH.unpack_from(header)
        payload, checksum = stream.read(length), stream.read(_CHECKSUM_BYTES)
        end = start + _HEADER_BYTES + length + _CHECKSUM_BYTES
        if len(checksum) < _CHECKSUM_BYTES:
            yield Entry(number, start, problem=CUT, ends_file=True)
        elif checksum != _checksum(payload):
            yield Entry(number, start, problem="it is corrupt (its checksum does not match)")
        else:
            yield from_example(payload, number, start, end)
        start = end


def _header_problem(header: bytes) -> str:
    if len(header) < _HEADER_BYTES:
        return CUT
    if not _header_is_sound(header):
        return "its header is corrupt (its checksum does not match)"
    (length,) = _LENGTH.unpack_from(header)
    return too_long(length) if length > MAX_RECORD_BYTES else ""


def _header_is_sound(header: bytes) -> bool:
    return header[_LENGTH.size : _HEADER_BYTES] == _checksum(header[: _LENGTH.size])


def _checksum(data: bytes) -> bytes:
    """The format's masked CRC-32C."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


TFRECORD = Format("tfrecord", _matches, _scan, binary=True)
