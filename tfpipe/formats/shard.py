"""A TFRecord file that TensorFlow reads from start to end: local or remote, and plain, GZIP or ZLIB."""

import posixpath
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import tensorflow as tf

from tfpipe.errors import DataError, DataWarning
from tfpipe.formats.example import CUT, from_any_example
from tfpipe.formats.paths import find_files, warn_of_mixed_splits
from tfpipe.formats.tfrecord import FRAMING_BYTES, header_for, starts_with_header
from tfpipe.remote import reading_remotely
from tfpipe.storage import is_remote

_GZIP_MAGIC = b"\x1f\x8b\x08"
_PLAIN_BUT_LIKE_GZIP = header_for(int.from_bytes(_GZIP_MAGIC, "little"))
_HEAD_BYTES, _TAIL_BYTES = 4096, 8
_LISTING_THREADS = 32  # Remote storage is slow to answer, but answers many at once.
_LISTED_FILES = 3
_NOT_SHARDS = re.compile(
    r"[._].*|vocab|.*\.(json|md|txt|idx|index|ya?ml|log)"
)  # What writers leave beside them.
_COPY_AGAIN = "Copy the file again, or leave it out. `tfpipe prepare --on-error skip` can use the rest."


class Shard(NamedTuple):
    path: str
    size: int
    tail: bytes  # It ends with a checksum: the last record's, or that of all that was compressed.

    @classmethod
    def open(cls, path: str) -> "Shard":
        with reading_remotely(path), tf.io.gfile.GFile(path, "rb") as file:
            size = file.size()
            file.seek(max(0, size - _TAIL_BYTES))
            return cls(path, size, file.read(_TAIL_BYTES) if size else b"")

    @property
    def gzip_size(self) -> int:
        """What a gzip file's last member unpacks to. In a cut file it is noise, and so too large."""
        return int.from_bytes(self.tail[-4:], "little")

    def compression(self) -> str | None:
        """ "", "GZIP" or "ZLIB", by its first bytes. None if they are no TFRecord's."""
        with reading_remotely(self.path), tf.io.gfile.GFile(self.path, "rb") as file:
            head = file.read(_HEAD_BYTES)
        if starts_with_header(head):
            return ""
        with suppress(zlib.error):
            either = zlib.decompressobj(zlib.MAX_WBITS + 32)
            if starts_with_header(unpacked := either.decompress(head, FRAMING_BYTES)) or (
                either.eof and not unpacked
            ):
                return "GZIP" if head.startswith(_GZIP_MAGIC) else "ZLIB"
        return None

    def records(self, given: str | None) -> Iterator[tuple[int, int, bytes]]:
        """Each record's number, byte and payload, in Python. `given` is the user's `compression`."""
        if (compression := self.compression()) is None:
            fix = "Copy it again if it is one. Give other formats to tfpipe.read or `tfpipe prepare`."
            raise DataError(self.path, "it is not TFRecord, or its start is damaged", fix)
        if given not in (None, compression):
            raise DataError(
                self.path, f"it is {compression or 'plain'}, not {given or 'plain'}", "Leave compression out."
            )
        number, byte = 1, 0
        with reading_remotely(self.path):
            try:
                for payload in tf.data.TFRecordDataset(self.path, compression).as_numpy_iterator():
                    yield number, byte, payload
                    number, byte = number + 1, byte + len(payload) + FRAMING_BYTES
            except tf.errors.DataLossError:
                raise self.error(
                    "it is corrupt, or the file ends inside it", _COPY_AGAIN, number, byte
                ) from None
        if not is_whole(compression, self.size, self.gzip_size, byte):
            raise self.error("the gzip data is cut short" if compression else CUT, _COPY_AGAIN, number, byte)

    def error(self, cause: str, fix: str, number: int, byte: int) -> DataError:
        return DataError(self.path, cause, fix, number, byte, "record")


def is_whole(compression: tf.Tensor, size: tf.Tensor, gzip_size: tf.Tensor, read: tf.Tensor) -> tf.Tensor:
    """Whether the bytes that were `read` are all. TensorFlow takes some cuts for the end of a file."""
    return tf.where(compression == "", read == size, (compression != "GZIP") | (gzip_size <= read))


def compression_in_graph(path: tf.Tensor) -> tf.Tensor:
    """`Shard.compression` for a file that is taken for TFRecord. It spares reading from each at the start."""
    first = tf.data.FixedLengthRecordDataset(path, 1, buffer_size=12).batch(12)
    once = tf.data.Dataset.zip(tf.data.Dataset.range(1), first).ignore_errors()  # Reading will report them.
    nothing = tf.data.Dataset.from_tensors((tf.zeros([], tf.int64), [""]))
    head = tf.strings.reduce_join(once.concatenate(nothing).take(1).get_single_element()[1])
    is_plain = tf.strings.substr(head + "....", 4, 4) == b"\0\0\0\0"  # The high half of a length.
    is_gzip = (tf.strings.substr(head, 0, 3) == _GZIP_MAGIC) & (head != _PLAIN_BUT_LIKE_GZIP)
    return tf.where(is_gzip, "GZIP", tf.where(is_plain, "", "ZLIB"))


def find_shards(patterns: Sequence[str]) -> list[Shard]:
    """The files that some paths, globs or folders name, in sorted order, without the empty ones."""
    with ThreadPoolExecutor(_LISTING_THREADS) as pool:
        shards = list(pool.map(Shard.open, shard_paths(patterns)))
    empty = [shard.path for shard in shards if not shard.size]
    if len(empty) == len(shards):
        raise DataError(patterns[0], "it has no records", "Check that it was written in full.")
    if empty:
        listed = ", ".join(empty[:_LISTED_FILES]) + (", ..." if len(empty) > _LISTED_FILES else "")
        warnings.warn(f"{len(empty):,} of the files have no content: {listed}", DataWarning, stacklevel=4)
    return [shard for shard in shards if shard.size]


def first_shard(patterns: Sequence[str]) -> Shard | None:
    """The first file with any content, if it is TFRecord. It leaves all complaints to whoever reads them."""
    with suppress(DataError), warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        first = next((shard for shard in map(Shard.open, shard_paths(patterns)) if shard.size), None)
        return first if first and first.compression() is not None else None
    return None


def only_streams(patterns: Sequence[str]) -> bool:
    """Whether they start with ZLIB data or a SequenceExample, which `read` does not take."""
    if (first := first_shard(patterns)) is None:
        return False
    with suppress(DataError, StopIteration):
        return first.compression() == "ZLIB" or bool(from_any_example(next(first.records(None))[2])[1])
    return False


def shard_paths(patterns: Sequence[str]) -> list[str]:
    paths: set[str] = set()
    for pattern in patterns:
        found = (
            _remote_files(pattern)
            if is_remote(pattern)
            else [str(path.absolute()) for path in find_files([pattern])]
        )
        shards = [path for path in found if not _NOT_SHARDS.fullmatch(posixpath.basename(path))]
        paths.update(shards or found)
    return sorted(paths)


def _remote_files(pattern: str) -> list[str]:
    with reading_remotely(pattern):
        wanted = posixpath.join(pattern, "*") if tf.io.gfile.isdir(pattern) else pattern
        matches = tf.io.gfile.glob(wanted)
        if not (found := [path for path in matches if ".tfrec" in path or not tf.io.gfile.isdir(path)]):
            raise DataError(pattern, "no file matches", "Check the path, and that you may list its folder.")
    if wanted != pattern:
        warn_of_mixed_splits(pattern, found)
    return found
