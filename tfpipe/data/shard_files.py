"""A TFRecord file that TensorFlow reads from start to end: local or remote, and plain, GZIP or ZLIB."""

import gzip
import os
import posixpath
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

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
from tfpipe.files.tfrecord import FRAMING_BYTES, frames, starts_with_header

_GZIP_MAGIC = b"\x1f\x8b\x08"
_HEAD_BYTES, _TAIL_BYTES = 2**16, 8
_LISTING_THREADS = 32  # Remote storage is slow to answer, but answers many at once.
# What writers leave beside them.
_NOT_SHARDS = re.compile(r"[._].*|vocab|LICENSE|README|.*\.(json|md|txt|idx|index|ya?ml|log)")
_COPY_AGAIN = "Copy the file again, or leave it out. `tfpipe prepare --on-error skip` can use the rest."
_UNPACKERS: dict[str, Callable[[Any], Any]] = {"": lambda file: file, "GZIP": gzip.open, "ZLIB": ZLIB.open}


class Shard(NamedTuple):
    path: str
    size: int
    tail: bytes  # It ends with a checksum: the last record's, or that of all that was compressed.
    head_digest: int
    compression: str | None  # "", "GZIP" or "ZLIB", by its first bytes. None if they are no TFRecord's.
    promised: int = -1  # Its number of records, if a dataset_info.json says.

    @classmethod
    def open(cls, path: str) -> "Shard":
        with _opened(path) as file:
            size = file.size() if is_remote(path) else os.path.getsize(path)
            head = file.read(_HEAD_BYTES) if size else b""
            file.seek(max(0, size - _TAIL_BYTES))
            tail = file.read(_TAIL_BYTES) if size else b""
        return cls(path, size, tail, int(_digest(head)), _compression(head))

    @property
    def gzip_size(self) -> int:
        """What a gzip file's last member unpacks to. In a cut file it is noise, and so too large."""
        return int.from_bytes(self.tail[-4:], "little")

    def records(self, given: str | None) -> Iterator[tuple[int, int, bytes]]:
        """Each record's number, byte and payload, in Python. `given` is the user's `compression`."""
        if (compression := self.compression) is None:
            fix = "Copy it again if it is one. Give other formats to tfpipe.read or `tfpipe prepare`."
            raise DataError(self.path, "it is not TFRecord, or its start is damaged", fix)
        if given not in (None, compression):
            raise DataError(
                self.path, f"it is {compression or 'plain'}, not {given or 'plain'}", "Leave compression out."
            )
        number, byte = 1, 0
        with _opened(self.path) as file:
            stream = _UNPACKERS[compression](file)
            try:
                for frame in frames(stream):
                    if frame.problem:
                        raise self.error(frame.problem, _COPY_AGAIN, number, byte)
                    yield number, byte, frame.payload
                    number, byte = number + 1, frame.end
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                fault = "cut short" if isinstance(error, EOFError) else "corrupt"
                cause = f"the {compression.lower()} data is {fault}"
                raise self.error(cause, _COPY_AGAIN, number, byte) from None
        if self.promised not in (-1, number - 1):
            raise DataError(self.path, miscount(number - 1, self.promised), "Copy the file again.")

    def error(self, cause: str, fix: str, number: int, byte: int) -> DataError:
        return DataError(self.path, cause, fix, number, byte, "record")


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    opener: Any = tf.io.gfile.GFile if is_remote(path) else open  # A GFile reads 512 KB at the least.
    with reading(path), reading_remotely(path), opener(path, "rb") as file:
        yield file


def is_whole(compression: tf.Tensor, size: tf.Tensor, gzip_size: tf.Tensor, read: tf.Tensor) -> tf.Tensor:
    """Whether the bytes that were `read` are all. TensorFlow takes some cuts for the end of a file."""
    return tf.where(compression == "", read == size, (compression != "GZIP") | (gzip_size <= read))


def starts_as_before(path: tf.Tensor, size: tf.Tensor, head_digest: tf.Tensor) -> tf.Tensor:
    """Whether the file still has the first bytes that it had when it was listed."""
    length = tf.minimum(size, _HEAD_BYTES)
    head = tf.data.FixedLengthRecordDataset(path, length, footer_bytes=size - length, buffer_size=length)
    once = tf.data.Dataset.zip(tf.data.Dataset.range(1), head).ignore_errors()
    nothing = tf.data.Dataset.from_tensors((tf.zeros([], tf.int64), ""))
    return _digest(once.concatenate(nothing).take(1).get_single_element()[1]) == head_digest


def _digest(head: tf.Tensor | bytes) -> tf.Tensor:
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
        opened = pool.map(Shard.open, sorted(paths))
        shards = [shard._replace(promised=promised.get(shard.path, -1)) for shard in opened]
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
