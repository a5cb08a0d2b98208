"""A file's bytes or text, whatever its compression and encoding."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from tfpipe.storage import reading
from tfpipe.text.encodings import looks_like_windows_1252, marked_encoding, unmarked_utf16

MAX_RECORD_BYTES = 256 * 2**20
OVER_THE_LIMIT = f"it is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"

_GZIP_MAGIC = b"\x1f\x8b\x08"
_CHUNK_BYTES = 64 * 1024
_SURVEYED_BYTES = 2**20


class BrokenFileError(Exception):
    """Nothing more can be read."""


class File:
    """Compression and encoding are told by content.

    Attributes:
        compressed: Whether it is read through gzip.
        encoding: The one that the user chose.
        ends_a_line: Whether the text read so far does.
        guesses: What was assumed in order to read it, for the user to hear of.
    """

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self.encoding = path, encoding
        self.guesses: list[str] = []
        self.ends_a_line = False
        self._raw: io.BufferedReader | None = None
        with reading(path), path.open("rb") as raw:
            self.size = path.stat().st_size
            self.compressed = raw.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @property
    def bytes_read(self) -> int:
        return self._raw.tell() if self._raw and not self._raw.closed else 0

    def announce(self, guess: str) -> None:
        if guess not in self.guesses:
            self.guesses.append(guess)

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        with reading(self.path), self.path.open("rb") as raw:
            outer, self._raw = self._raw, raw
            try:
                yield cast(io.BufferedReader, gzip.GzipFile(fileobj=raw)) if self.compressed else raw
            except EOFError:
                raise BrokenFileError("the gzip data is cut short") from None
            except (zlib.error, gzip.BadGzipFile) as error:
                raise BrokenFileError(f"the gzip data is corrupt ({error})") from None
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
        encoding = self.encoding or marked_encoding(head) or unmarked_utf16(head) or "utf-8"
        return head.decode(encoding, "replace").removeprefix("\ufeff")

    def text(self, min_signs: int = 1) -> Iterator[str]:
        """The text, in pieces. Invalid bytes become lone surrogates, which make their record a bad one.

        Args:
            min_signs: How many Western letters and marks it takes to guess Windows-1252.
        """
        head = self.head()
        encoding = self.encoding or marked_encoding(head)
        if encoding is None and (encoding := unmarked_utf16(head)):
            self._announce_encoding("it has a NUL in every other byte", encoding.upper())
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

    def _guess_encoding(self, min_signs: int) -> str:
        sample = b""
        with suppress(BrokenFileError):
            for chunk in self._bytes():
                if (sample or not chunk.isascii()) and len(sample := sample + chunk) >= _SURVEYED_BYTES:
                    break
        if not looks_like_windows_1252(sample, min_signs):
            return "utf-8"
        self._announce_encoding("it is not UTF-8", "Windows-1252")
        return "cp1252"

    def _announce_encoding(self, reason: str, name: str) -> None:
        self.announce(f"{reason}, so it is read as {name}. If that is wrong, pass --encoding")


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    is_wide = codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    return codecs.getincrementaldecoder(encoding)("surrogatepass" if is_wide else "surrogateescape")
