"""The pointer-generator's `.bin`: an 8-byte length before each Example, and no checksums."""

from collections.abc import Iterator, Sequence

import tensorflow as tf

from tfpipe.sources.cache import cached
from tfpipe.sources.example import CUT, from_example, starts_example, to_example, too_long
from tfpipe.sources.fields import OWN_FIELDS, Field, Texts
from tfpipe.sources.file import MAX_RECORD_BYTES, File
from tfpipe.sources.format import Entry, Format, damage
from tfpipe.sources.indexed import IndexedSource, Run, collect
from tfpipe.sources.source import Source
from tfpipe.sources.tfrecord import TFRecordSource, index_sound_file, to_tfrecord

# FixedLengthRecordDataset reads its way to an offset instead of seeking, so a run costs more the deeper it
# lies. That is cheap in the usual chunks of 1,000 records; a larger file is better converted.
MAX_BYTES_IN_PLACE = 16 * 2**20

_HEADER_BYTES = 8
_BUFFER_BYTES = 128 * 1024


class LengthPrefixedSource(IndexedSource):
    payload = slice(_HEADER_BYTES, None)

    def for_scattered_reads(self) -> Source:
        copy = cached(("text", self.fingerprint), lambda: map(to_tfrecord, self))
        return TFRecordSource([index_sound_file(copy)], OWN_FIELDS)

    def _read(self, runs: tf.data.Dataset, sizes: tf.Tensor) -> tf.Tensor:
        def read_run(run: Run) -> tf.data.Dataset:
            return tf.data.FixedLengthRecordDataset(
                run.path, run.size, run.start, run.bytes_after, buffer_size=_BUFFER_BYTES
            )

        pieces = collect(runs.flat_map(read_run), tf.size(sizes, tf.int64))  # [runs]
        starts = tf.cumsum(sizes, exclusive=True)  # [n], in the joined pieces
        return tf.strings.substr(
            tf.strings.reduce_join(pieces), starts + _HEADER_BYTES, sizes - _HEADER_BYTES
        )


def to_length_prefixed(texts: Texts) -> bytes:
    payload = to_example(texts)
    return len(payload).to_bytes(_HEADER_BYTES, "little") + payload


def _matches(file: File, head: bytes) -> bool:
    return starts_example(head[_HEADER_BYTES:], int.from_bytes(head[:_HEADER_BYTES], "little"))


def _scan(file: File, fields: Sequence[Field]) -> Iterator[Entry]:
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
