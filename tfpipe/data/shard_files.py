"""The TFRecord files that the graph reads, in Python: local or remote, and plain, GZIP or ZLIB."""

import gzip
import hashlib
import itertools
import math
import os
import posixpath
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import google_crc32c
import tensorflow as tf

from tfpipe.core.errors import DataError, unless_unreadable
from tfpipe.core.storage import is_remote, reading
from tfpipe.data.gfile import GFileSystem, errors_of_python
from tfpipe.files.file import ZLIB, sampling_step
from tfpipe.files.listing import remote_data
from tfpipe.files.paths import (
    TFDS_INFO,
    find_files,
    miscount,
    promised_records,
    require_all_shards,
    require_training_apart,
)
from tfpipe.files.remote.blob import Blob, in_parallel
from tfpipe.files.scan import warn_of_empty
from tfpipe.files.tfrecord import FRAMING_BYTES, find_next_record, frames, starts_with_header

_GZIP_MAGIC = b"\x1f\x8b\x08"
HEAD_BYTES, _TAIL_BYTES = 2**16, 8
# What writers leave beside them.
_NOT_SHARDS = re.compile(r"[._].*|vocab|LICENSE|README|.*\.(json|md|txt|idx|index|ya?ml|log)")
_COPY_AGAIN = "Copy the file again, or pass --on-error skip to use the rest."
_MARGIN_BYTES = 2**20
_TRIED_FILES = 3  # The first may be damaged.
_UNPACKERS: dict[str, Callable[[Any], Any]] = {"": lambda file: file, "GZIP": gzip.open, "ZLIB": ZLIB.open}


class Found(NamedTuple):
    number: int | None  # From 1, if the records before it were counted.
    byte: int
    payload: bytes


class Shard(NamedTuple):
    path: str
    size: int
    tail: bytes  # It ends with a checksum: the last record's, or that of all that was compressed.
    head_digest: int  # Of its first bytes, for the graph to compare,
    head_checksum: int  # and for Python.
    compression: str | None  # "", "GZIP" or "ZLIB", by its first bytes. None if they are no TFRecord's.
    promised: int = -1  # Its number of records, if a dataset_info.json says.
    blob: Blob | None = None  # Of a remote one.

    @classmethod
    def open(cls, place: str | Blob) -> "Shard":
        if isinstance(place, Blob):
            path, size, blob = place.name, place.size, place
            head, tail = blob.read(0, HEAD_BYTES), blob.read(max(0, size - _TAIL_BYTES), size)
        else:
            with opened(place) as file:
                path, size, blob, head = place, os.path.getsize(place), None, file.read(HEAD_BYTES)
                file.seek(max(0, size - _TAIL_BYTES))
                tail = file.read(_TAIL_BYTES)
        return cls(
            path, size, tail, int(digest_of(head)), google_crc32c.value(head), _compression(head), -1, blob
        )

    def reopened(self) -> "Shard":
        return self.open(self.blob or self.path)._replace(promised=self.promised)

    def seen(self) -> "Shard":
        """A remote file is only listed at first, and is taken to be compressed as the first one is."""
        return self if self.tail else self.reopened()

    @property
    def gzip_size(self) -> int:
        """What a gzip file's last member unpacks to. In a cut file it is noise, and so too large."""
        return int.from_bytes(self.tail[-4:], "little") if self.compression == "GZIP" else 0

    @property
    def can_be_cut(self) -> bool:
        """A promised count is checked from the start. On GCS, TensorFlow fetches 64 MiB for any read."""
        return not self.compression and self.promised < 0 and not self.blob

    def records(
        self, start: int = 0, end: float = math.inf, counts: bool = True
    ) -> Iterator[Found | DataError]:
        """The records that start in a stretch, and the damage from there up to the next good one.

        Args:
            counts: Reads from the file's start, to number them.
        """
        if self.compression is None and start == 0:
            fix = "Copy it again if it is one. Give other formats to tfpipe.read or `tfpipe prepare`."
            yield DataError(self.path, "it is not TFRecord, or its start is damaged", fix)
        with opened(self.path) as file:
            stream, count = _UNPACKERS[self.compression or ""](file), 0
            counts = counts or start <= _MARGIN_BYTES
            if (byte := 0 if counts else find_next_record(stream, start - _MARGIN_BYTES)) < 0:
                return
            try:
                for count, frame in enumerate(frames(stream, byte), 1):
                    number, byte = count if counts else None, frame.end
                    if frame.start < start or (self.compression is None and frame.start == 0):
                        continue
                    if frame.problem:
                        yield self.error(frame.problem, _COPY_AGAIN, number, frame.start)
                    elif frame.start < end:
                        yield Found(number, frame.start, frame.payload)
                    else:
                        return
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                fault = "cut short" if isinstance(error, EOFError) else "corrupt"
                yield self.error(
                    f"the {self.compression} data is {fault}".lower(), _COPY_AGAIN, count + 1, byte
                )
                return
        if self.promised not in (-1, count):
            yield DataError(self.path, miscount(count, self.promised), _COPY_AGAIN)

    def error(self, cause: str, fix: str, number: int | None, byte: int) -> DataError:
        return DataError(self.path, cause, fix, number, byte, "record")


def content_digest(shards: Sequence[Shard]) -> str:
    """Covers all of the files if they are small, and otherwise an even sample of each.

    The tail of a compressed file is a checksum of all of it already, and a remote one has its listing.
    """
    plain = [shard for shard in shards if not shard.compression and not shard.blob]
    step = sampling_step(shard.size for shard in plain)

    def checksum(shard: Shard) -> int:
        crc = 0
        with opened(shard.path) as file:
            for start in range(step, shard.size, step):
                file.seek(start)
                crc = google_crc32c.extend(crc, file.read(HEAD_BYTES))
        return crc

    checksums = in_parallel(checksum, [shard for shard in plain if shard.size > step])
    listed = [it.blob.identity() if it.blob else (it.size, it.head_digest, it.tail) for it in shards]
    return hashlib.sha256(repr((listed, checksums)).encode()).hexdigest()


@contextmanager
def opened(path: str) -> Iterator[Any]:
    opener: Any = tf.io.gfile.GFile if is_remote(path) else open  # A GFile reads 512 KB at the least.
    with reading(path), errors_of_python(), opener(path, "rb") as file:
        yield file


def digest_of(head: tf.Tensor | bytes) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(head, 2**63 - 1)


def _compression(head: bytes) -> str | None:
    if starts_with_header(head):
        return ""
    with suppress(zlib.error):
        either = zlib.decompressobj(zlib.MAX_WBITS + 32)
        if starts_with_header(unpacked := either.decompress(head, FRAMING_BYTES)) or (
            either.eof and not unpacked
        ):
            return "GZIP" if head.startswith(_GZIP_MAGIC) else "ZLIB"
    return None


def find_shards(patterns: Sequence[str], may_mix_splits: bool = True) -> list[Shard]:
    """The files that some paths, globs or folders name, in sorted order, without the empty ones."""
    places: dict[str, str | Blob] = {}
    for pattern in patterns:
        places |= (found := shard_places(pattern))
        require_all_shards(pattern, list(found))
        if not may_mix_splits:
            require_training_apart(pattern, list(found))
    blobs = [place for _, place in sorted(places.items()) if isinstance(place, Blob) and place.size]
    compression = Shard.open(blobs[0]).compression if blobs else None

    def listed(path: str) -> Shard:
        if isinstance(place := places[path], Blob):
            return Shard(path, place.size, b"", 0, 0, compression, promised.get(path, -1), place)
        return Shard.open(place)._replace(promised=promised.get(path, -1))

    promised = _promised(places)
    shards = in_parallel(listed, sorted(places))
    for shard in shards:
        if not shard.size and shard.promised > 0:
            raise DataError(shard.path, miscount(0, shard.promised), "Copy the file again.")
    empty = [shard.path for shard in shards if not shard.size]
    if len(empty) == len(shards):
        raise DataError(patterns[0], "it has no records", "Check that it was written in full.")
    warn_of_empty(empty)
    return [shard for shard in shards if shard.size]


def are_shards(patterns: Sequence[str]) -> bool:
    """Whether they start with TFRecord files that the graph can read. Their reader makes any complaint."""
    if any(
        is_remote(pattern) and pattern.partition(":")[0] not in GFileSystem.schemes() for pattern in patterns
    ):
        return False
    with unless_unreadable():
        shards = (Shard.open(place) for pattern in patterns for place in shard_places(pattern).values())
        filled = (shard for shard in shards if shard.size and next(shard.records(), None))
        first = itertools.islice(filled, _TRIED_FILES)
        return any(shard.compression is not None for shard in first)
    return False


def shard_places(pattern: str) -> dict[str, str | Blob]:
    """What `Shard.open` takes, by the files' names."""
    found: dict[str, str | Blob]
    if is_remote(pattern):
        store, entries = remote_data(pattern)
        found = {blob.name: blob for blob in store.blobs(entries)}
    else:
        found = {path: path for path in sorted(str(path.absolute()) for path in find_files(pattern))}
    return {
        path: it for path, it in found.items() if not _NOT_SHARDS.fullmatch(posixpath.basename(path))
    } or found


def _promised(paths: Iterable[str]) -> dict[str, int]:
    """The number of records that TensorFlow Datasets wrote into each file of these files' folders."""
    counts: dict[str, int] = {}
    for folder in {posixpath.dirname(path) for path in paths if ".tfrecord-" in path}:
        info = posixpath.join(folder, TFDS_INFO)
        with reading(info), errors_of_python():
            if tf.io.gfile.exists(info):
                with tf.io.gfile.GFile(info, "rb") as file:
                    by_name = promised_records(file.read())
                counts |= {posixpath.join(folder, name): count for name, count in by_name.items()}
    return counts
