"""The TFRecord files of a stream, in Python: local or remote, and plain, GZIP or ZLIB."""

import gzip
import hashlib
import math
import os
import posixpath
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import google_crc32c
import tensorflow as tf

from tfpipe.core.errors import DataError
from tfpipe.core.storage import is_remote, reading
from tfpipe.data.remote import reading_remotely
from tfpipe.files.file import ZLIB
from tfpipe.files.paths import (
    TFDS_INFO,
    find_files,
    miscount,
    promised_records,
    require_all_shards,
    require_training_apart,
)
from tfpipe.files.scan import warn_of_empty
from tfpipe.files.tfrecord import FRAMING_BYTES, find_next_record, frames, starts_with_header

_GZIP_MAGIC = b"\x1f\x8b\x08"
HEAD_BYTES, _TAIL_BYTES = 2**16, 8
_LISTING_THREADS = 32  # Remote storage is slow to answer, but answers many at once.
# What writers leave beside them.
_NOT_SHARDS = re.compile(r"[._].*|vocab|LICENSE|README|.*\.(json|md|txt|idx|index|ya?ml|log)")
_COPY_AGAIN = "Copy the file again, or pass --on-error skip to use the rest."
_COMPARED_BYTES, _COMPARED_BLOCK_BYTES = 2**28, 2**16
_MARGIN_BYTES = 2**20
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

    @classmethod
    def open(cls, path: str) -> "Shard":
        with opened(path) as file:
            size = file.size() if is_remote(path) else os.path.getsize(path)
            head = file.read(HEAD_BYTES) if size else b""
            file.seek(max(0, size - _TAIL_BYTES))
            tail = file.read(_TAIL_BYTES) if size else b""
        return cls(path, size, tail, int(digest_of(head)), google_crc32c.value(head), _compression(head))

    def reopened(self) -> "Shard":
        return self.open(self.path)._replace(promised=self.promised)

    @property
    def gzip_size(self) -> int:
        """What a gzip file's last member unpacks to. In a cut file it is noise, and so too large."""
        return int.from_bytes(self.tail[-4:], "little") if self.compression == "GZIP" else 0

    @property
    def is_on_gcs(self) -> bool:
        """There, TensorFlow fetches and holds 64 MiB for any read, however small."""
        return self.path.startswith("gs://")

    @property
    def can_be_cut(self) -> bool:
        """A promised count can only be checked by reading from the start."""
        return not self.compression and self.promised < 0 and not self.is_on_gcs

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

    The tail of a compressed file is a checksum of all of it already.
    """
    plain = [shard for shard in shards if not shard.compression and not shard.is_on_gcs]
    step = max(1, -(-sum(shard.size for shard in plain) // _COMPARED_BYTES)) * _COMPARED_BLOCK_BYTES

    def checksum(shard: Shard) -> int:
        crc = 0
        with opened(shard.path) as file:
            for start in range(step, shard.size, step):
                file.seek(start)
                crc = google_crc32c.extend(crc, file.read(_COMPARED_BLOCK_BYTES))
        return crc

    with ThreadPoolExecutor(_LISTING_THREADS) as pool:
        checksums = list(pool.map(checksum, (shard for shard in plain if shard.size > step)))
    listed = [(shard.size, shard.head_digest, shard.tail) for shard in shards]
    return hashlib.sha256(repr((listed, checksums)).encode()).hexdigest()


@contextmanager
def opened(path: str) -> Iterator[Any]:
    opener: Any = tf.io.gfile.GFile if is_remote(path) else open  # A GFile reads 512 KB at the least.
    with reading(path), reading_remotely(path), opener(path, "rb") as file:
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
    paths: set[str] = set()
    for pattern in patterns:
        paths.update(found := shard_paths(pattern))
        require_all_shards(pattern, found)
        if not may_mix_splits:
            require_training_apart(pattern, found)
    promised = _promised(paths)
    with ThreadPoolExecutor(_LISTING_THREADS) as pool:
        listed = pool.map(Shard.open, sorted(paths))
        shards = [shard._replace(promised=promised.get(shard.path, -1)) for shard in listed]
    for shard in shards:
        if not shard.size and shard.promised > 0:
            raise DataError(shard.path, miscount(0, shard.promised), "Copy the file again.")
    empty = [shard.path for shard in shards if not shard.size]
    if len(empty) == len(shards):
        raise DataError(patterns[0], "it has no records", "Check that it was written in full.")
    warn_of_empty(empty)
    return [shard for shard in shards if shard.size]


def first_shard(patterns: Sequence[str]) -> Shard | None:
    """The first file with any content, if it is TFRecord. It leaves all complaints to whoever reads them."""
    with suppress(DataError):
        paths = sorted(path for pattern in patterns for path in shard_paths(pattern))
        first = next((shard for shard in map(Shard.open, paths) if shard.size), None)
        return first if first and first.compression is not None else None
    return None


def shard_paths(pattern: str) -> list[str]:
    if is_remote(pattern):
        found = sorted(_remote_files(pattern))
    else:
        found = [str(path.absolute()) for path in find_files([pattern])]
    return [path for path in found if not _NOT_SHARDS.fullmatch(posixpath.basename(path))] or found


def _promised(paths: Iterable[str]) -> dict[str, int]:
    """The number of records that TensorFlow Datasets wrote into each file of these files' folders."""
    counts: dict[str, int] = {}
    for folder in {posixpath.dirname(path) for path in paths if ".tfrecord-" in path}:
        info = posixpath.join(folder, TFDS_INFO)
        with reading_remotely(info):
            if tf.io.gfile.exists(info):
                with tf.io.gfile.GFile(info, "rb") as file:
                    by_name = promised_records(file.read())
                counts |= {posixpath.join(folder, name): count for name, count in by_name.items()}
    return counts


def _remote_files(pattern: str) -> list[str]:
    with reading_remotely(pattern):
        wanted = posixpath.join(pattern, "*") if tf.io.gfile.isdir(pattern) else pattern
        matches = tf.io.gfile.glob(wanted)
        if not (found := [path for path in matches if ".tfrec" in path or not tf.io.gfile.isdir(path)]):
            raise DataError(pattern, "no file matches", "Check the path, and that you may list its folder.")
    return found
