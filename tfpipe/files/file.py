"""A file's bytes or text, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import hashlib
import io
import itertools
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

from tfpipe.core.errors import DataError
from tfpipe.core.storage import reading
from tfpipe.files.archive import member_at
from tfpipe.files.encodings import SELF_EVIDENT, guess_in_words, guessed_encoding

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_CHUNK_BYTES = 64 * 1024
_SURVEYED_BYTES = 2**20
_COMPARED_BYTES = 2**28
_SEARCHED_CHUNKS = 256  # For the encoding of some lines. Past them, those lines alone tell.
_END_BYTES = 64  # Most compressed files end with a checksum.
_BYTEWISE = ("utf-8", "ascii", "cp125", "iso8859", "koi8", "mac")  # No LF is part of another character.

_PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".zz", ".zlib")
CHANGED = (
    "it was changed after it was listed",
    "Put it back, or start again. A run goes on over changed data with --new-order.",
)
_CORRUPTION = (zlib.error, lzma.LZMAError, zstd.ZstdError)


class BrokenFileError(Exception):
    """Nothing more can be read."""


class File:
    """A file on disk or in a zip archive. Compression and encoding are told by content.

    Attributes:
        name: What messages call it. That of a copy is its URL.
        encoding: The one that the user chose.
        ends_a_line: Whether the text read so far does.
        guesses: What was assumed in order to read it, for the user to hear of.
    """

    is_on_disk = True

    def __init__(self, path: Path, encoding: str | None = None, name: str | None = None) -> None:
        self.path, self.encoding, self.name = path, encoding, name or str(path)
        self.guesses: list[str] = []
        self.ends_a_line = False
        self._raw: IO[bytes] | None = None
        self._early_encoding: str | None = None
        with reading(self.name):
            self._member = member_at(path) if self.is_on_disk else None
        self.size, self._version = self._status()

    @cached_property
    def compression(self) -> "Compression | None":
        """What it is read through, if anything."""
        with suppress(BrokenFileError), self.open(unpack=False) as raw:  # Reading will report it.
            return compression_of(raw.read(64))
        return None

    @property
    def suffix(self) -> str:
        """The file's suffix in small letters, without that of any compression."""
        name = Path(self.name.lower())
        return (Path(name.stem) if name.suffix in _PACKED_SUFFIXES else name).suffix

    @property
    def is_packed(self) -> bool:
        """Whether its content differs from the bytes on disk, so that it cannot be read in place."""
        return bool(self._member or self.compression)

    @property
    def bytes_read(self) -> int:
        return self._raw.tell() if self._raw and not self._raw.closed else 0

    def announce(self, guess: str) -> None:
        if guess not in self.guesses:
            self.guesses.append(guess)

    def checksum(self) -> str:
        digest = hashlib.sha256()
        with suppress(BrokenFileError), self.open(unpack=False) as raw:
            while chunk := raw.read(2**20):
                digest.update(chunk)
        return digest.hexdigest()

    def identity(self, step: int) -> object:
        """Stands for its content without reading it all: a block at every `step` bytes, and its end."""
        if self._member:
            return self.size, self._member.info.CRC
        crc, starts = 0, [*range(0, self.size, step), max(self.size - _END_BYTES, 0)]
        with self.open(unpack=False) as raw:
            for start in starts:
                raw.seek(start)
                crc = zlib.crc32(raw.read(_CHUNK_BYTES), crc)
        return self.size, crc

    def require_unchanged(self) -> None:
        if self._status() != (self.size, self._version):
            raise DataError(self.name, *CHANGED)

    def stretch(self, start: int, end: int) -> bytes:
        """Some of its bytes, as they are stored."""
        with self.open(unpack=False) as raw:
            raw.seek(start)
            return raw.read(end - start)

    @contextmanager
    def open(self, unpack: bool = True) -> Iterator[io.BufferedReader]:
        outer, packing = self._raw, self.compression if unpack else None
        name = packing.name if packing else "zip"
        with reading(self.name):
            try:
                raw: Any = self._open_raw()
                with raw:
                    self._raw = raw
                    yield packing.open(raw) if packing else raw
            except EOFError:
                raise BrokenFileError(f"the {name} data is cut short") from None
            except (*_CORRUPTION, zipfile.BadZipFile, OSError) as error:
                if getattr(error, "errno", None) or not (packing or self._member):  # It is the disk's.
                    raise
                raise BrokenFileError(f"the {name} data is corrupt ({error})") from None
            finally:
                self._raw = outer

    def head(self, unpack: bool = True) -> bytes:
        """The first bytes. A fault after the very first is left to the reader, who knows the record."""
        head = b""
        try:
            for chunk in self._bytes(unpack):
                if len(head := head + chunk) >= _CHUNK_BYTES:
                    break
        except BrokenFileError:
            if not head:
                raise
        return head

    def preview(self, head: bytes) -> str:
        """`head` as text, well enough to tell the format."""
        return head.decode(self._evident_encoding or "utf-8", "replace").removeprefix("\ufeff")

    def text(self, strays: int = 0) -> Iterator[str]:
        """The text, in pieces. Invalid bytes become lone surrogates, which make their record a bad one.

        So many `strays` outside ASCII are taken for damage to UTF-8, and not for another encoding.
        """
        encoding = self._evident_encoding
        decoder = _decoder(encoding or "utf-8")
        try:
            for number, chunk in enumerate(self._bytes()):
                if encoding is None and not chunk.isascii():  # Up to here, both candidates agree.
                    encoding = self._encoding_of(self._first_letters(), strays)
                    decoder = _decoder(encoding)
                piece = decoder.decode(chunk)
                self.ends_a_line = piece.endswith(("\n", "\r"))
                yield piece if number else piece.removeprefix("\ufeff")
            yield decoder.decode(b"", final=True)
        except UnicodeError:
            raise BrokenFileError(f"its {encoding} text is broken here or soon after") from None

    @cached_property
    def has_plain_lines(self) -> bool:
        """Whether its stored bytes can be cut at any LF."""
        encoding = codecs.lookup(self._evident_encoding or "utf-8").name
        if self.is_packed or not encoding.startswith(_BYTEWISE):
            return False
        return b"\n" in (head := self.head()) or b"\r" not in head

    def decoded(self, lines: bytes, strays: int = 0) -> str:
        """Some of its plain lines, as `text` has them."""
        try:
            return lines.decode(self._evident_encoding or "utf-8")
        except UnicodeError:
            return lines.decode(
                self._evident_encoding or self._encoding_of_lines(lines, strays), "surrogateescape"
            )

    def _bytes(self, unpack: bool = True) -> Iterator[bytes]:
        with self.open(unpack) as stream:
            # `read` would throw away what it had when it met a fault.
            yield from iter(lambda: stream.read1(_CHUNK_BYTES), b"")

    def _status(self) -> tuple[int, object]:
        """Its size, and what else changes when it is written."""
        if self._member:
            return self._member.info.file_size, None
        with reading(self.name):
            status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def _open_raw(self) -> IO[bytes]:
        if not self._member:
            return self.path.open("rb")
        try:
            return self._member.archive.open(self._member.info)
        except (NotImplementedError, ValueError, OSError) as error:
            raise BrokenFileError(f"it cannot be unpacked ({error})") from None

    @cached_property
    def _evident_encoding(self) -> str | None:
        """None for those that agree with ASCII, which show only at the first other letter."""
        head = b""
        with suppress(BrokenFileError):
            head = self.head()
        if self.encoding:
            return self.encoding
        guess = guessed_encoding(head[:4096])
        return self._announced(guess) if guess.startswith(("utf-16", "utf-32")) else None

    def _first_letters(self, most_chunks: int | None = None) -> bytes:
        """A sample that starts at the first letter outside ASCII. One letter of UTF-8 is enough."""
        sample = b""
        with suppress(BrokenFileError):
            for chunk in itertools.dropwhile(bytes.isascii, itertools.islice(self._bytes(), most_chunks)):
                if (
                    len(sample := sample + chunk) >= _SURVEYED_BYTES
                    or not sample.decode(errors="ignore").isascii()
                ):
                    break
        return sample

    def _encoding_of_lines(self, lines: bytes, strays: int) -> str:
        if self._early_encoding is None:
            early = self._first_letters(_SEARCHED_CHUNKS)
            self._early_encoding = self._encoding_of(early, strays) if early else ""
        return self._early_encoding or self._encoding_of(lines, strays)

    def _encoding_of(self, sample: bytes, strays: int) -> str:
        return self._announced("cp1252") if guessed_encoding(sample, strays) == "cp1252" else "utf-8"

    def _announced(self, encoding: str) -> str:
        if encoding not in SELF_EVIDENT:
            self.announce(f"{guess_in_words(encoding)}. If that is wrong, pass --encoding")
        return encoding


def sampling_step(sizes: Iterable[int]) -> int:
    """For `identity`: it covers all of the files if they are small, and otherwise an even sample of each."""
    return max(1, -(-sum(sizes) // _COMPARED_BYTES)) * _CHUNK_BYTES


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    is_wide = codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    return codecs.getincrementaldecoder(encoding)("surrogatepass" if is_wide else "surrogateescape")


class Compression(NamedTuple):
    name: str
    magic: bytes  # A pattern.
    open: Callable[[IO[bytes]], Any]


class _Inflated(io.RawIOBase):
    """The standard library has no file class for bare ZLIB, which TFRecord writers offer."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._packed, self._inflater = packed, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            waiting = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            packed = waiting or self._packed.read(io.DEFAULT_BUFFER_SIZE)
            if self._inflater.eof:
                if not packed:
                    return 0
                self._inflater = zlib.decompressobj()  # Files were joined with `cat`.
            if content := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(content)] = content
                return len(content)
            if not packed and not self._inflater.eof:
                raise EOFError


ZLIB = Compression("zlib", rb"\x78[\x01\x5e\x9c\xda]", lambda packed: io.BufferedReader(_Inflated(packed)))
_KNOWN = (
    Compression("gzip", rb"\x1f\x8b\x08", gzip.open),
    Compression("bzip2", rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", bz2.open),
    Compression("xz", rb"\xfd7zXZ\x00", lzma.open),
    Compression("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", zstd.open),
    ZLIB,
)


def compression_of(head: bytes) -> Compression | None:
    found = next((each for each in _KNOWN if re.match(each.magic, head)), None)
    return None if found is ZLIB and head.isascii() else found  # Text, too, may start with x^.
