"""A file's bytes or text, whatever its compression and encoding."""

import codecs
import hashlib
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from tfpipe.formats import compression
from tfpipe.formats.archive import member_at
from tfpipe.storage import reading
from tfpipe.text.encodings import guess_in_words, guessed_encoding, marked_encoding

_CHUNK_BYTES = 64 * 1024
_SURVEYED_BYTES = 2**20


class BrokenFileError(Exception):
    """Nothing more can be read."""


class File:
    """A file on disk or in a zip archive. Compression and encoding are told by content.

    Attributes:
        compression: What it is read through, if anything.
        encoding: The one that the user chose.
        ends_a_line: Whether the text read so far does.
        guesses: What was assumed in order to read it, for the user to hear of.
    """

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self.encoding = path, encoding
        self.guesses: list[str] = []
        self.ends_a_line = False
        self.compression: compression.Compression | None = None
        self._raw: IO[bytes] | None = None
        with reading(path):
            self._member = member_at(path)
            self.size = self._member.info.file_size if self._member else path.stat().st_size
        with suppress(BrokenFileError), self.open() as raw:  # Reading will report it.
            self.compression = compression.compression_of(raw.read(64))

    @property
    def suffix(self) -> str:
        """The file's suffix in small letters, without that of any compression."""
        name = Path(self.path.name.lower())
        return (Path(name.stem) if name.suffix in compression.SUFFIXES else name).suffix

    @property
    def is_packed(self) -> bool:
        """Whether its content differs from the bytes on disk, so that it cannot be read in place."""
        return bool(self.compression or self._member)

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

    @contextmanager
    def open(self, unpack: bool = True) -> Iterator[io.BufferedReader]:
        outer, packing = self._raw, self.compression if unpack else None
        name = packing.name if packing else "zip"
        with reading(self.path):
            try:
                raw: Any = self._open_member() if self._member else self.path.open("rb")
                with raw:
                    self._raw = raw
                    yield packing.open(raw) if packing else raw
            except EOFError:
                raise BrokenFileError(f"the {name} data is cut short") from None
            except (*compression.CORRUPTION, zipfile.BadZipFile, OSError) as error:
                if getattr(error, "errno", None) or not self.is_packed:  # The disk's, and not the data's.
                    raise
                raise BrokenFileError(f"the {name} data is corrupt ({error})") from None
            finally:
                self._raw = outer

    def head(self) -> bytes:
        """The first bytes. A fault after the very first is left to the reader, who knows the record."""
        head = b""
        try:
            for chunk in self._bytes():
                if len(head := head + chunk) >= _CHUNK_BYTES:
                    break
        except BrokenFileError:
            if not head:
                raise
        return head

    def preview(self, head: bytes) -> str:
        """`head` as text, well enough to tell the format."""
        return head.decode(self._evident_encoding or "utf-8", "replace").removeprefix("\ufeff")

    def text(self, min_signs: int = 1) -> Iterator[str]:
        """The text, in pieces. Invalid bytes become lone surrogates, which make their record a bad one.

        Args:
            min_signs: How many Western letters and marks it takes to guess Windows-1252.
        """
        encoding = self._evident_encoding
        decoder = _decoder(encoding or "utf-8")
        try:
            for number, chunk in enumerate(self._bytes()):
                if encoding is None and not chunk.isascii():  # Up to here, both candidates agree.
                    encoding = self._guess_encoding(min_signs)
                    decoder = _decoder(encoding)
                piece = decoder.decode(chunk)
                self.ends_a_line = piece.endswith(("\n", "\r"))
                yield piece if number else piece.removeprefix("\ufeff")
            yield decoder.decode(b"", final=True)
        except UnicodeError:
            raise BrokenFileError(f"its {encoding} text is broken here or soon after") from None

    def _bytes(self) -> Iterator[bytes]:
        with self.open() as stream:
            # `read` would throw away what it had when it met a fault.
            yield from iter(lambda: stream.read1(_CHUNK_BYTES), b"")

    def _open_member(self) -> IO[bytes]:
        assert self._member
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
        if known := self.encoding or marked_encoding(head):
            return known
        guess = guessed_encoding(head[:4096]) if 0 in head[:512] else ""
        return self._announced(guess) if guess.startswith("utf-16") else None

    def _guess_encoding(self, min_signs: int) -> str:
        sample = b""
        with suppress(BrokenFileError):
            for chunk in self._bytes():
                if (sample or not chunk.isascii()) and len(sample := sample + chunk) >= _SURVEYED_BYTES:
                    break
        return self._announced("cp1252") if guessed_encoding(sample, min_signs) == "cp1252" else "utf-8"

    def _announced(self, encoding: str) -> str:
        self.announce(f"{guess_in_words(encoding)}. If that is wrong, pass --encoding")
        return encoding


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    is_wide = codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    return codecs.getincrementaldecoder(encoding)("surrogatepass" if is_wide else "surrogateescape")
