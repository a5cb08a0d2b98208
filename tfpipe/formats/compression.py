"""The compressions that a file's first bytes announce."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from typing import IO, Any, NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".zz", ".zlib")
CORRUPTION = (zlib.error, lzma.LZMAError, zstd.ZstdError)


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
