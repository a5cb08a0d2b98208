"""One remote file, as it was when it was listed: ranges of its bytes, and copies of it."""

import hashlib
import io
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from http import HTTPStatus
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, TypeVar

from fsspec.asyn import sync
from fsspec.callbacks import Callback

from tfpipe.core.errors import RemoteError
from tfpipe.files.file import CHANGED
from tfpipe.files.remote.requests import request

T = TypeVar("T")

REQUESTS_AT_ONCE = 32  # Remote storage is slow to answer, but answers many at once.
REMEMBERED_BYTES = 2**20

_VERSIONS = ("ETag", "etag", "blob_id", "Last-Modified", "last_modified", "mtime", "created")
_FIRST_EDGES = (2**16, 2**18, REMEMBERED_BYTES)  # Many files are only peeked at, so these blocks are small.
_BLOCK_BYTES = 2**20


def in_parallel(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`map`. After an error or Ctrl-C, it starts no more and waits for none."""
    with ThreadPool(REQUESTS_AT_ONCE) as threads:
        return list(threads.imap(function, items))


def is_http(system: Any) -> bool:
    return "http" in system.protocol


def version_in(entry: Mapping[str, Any]) -> str:
    """The ETag or the date, or nothing."""
    return next((str(entry[key]).removeprefix("W/").strip('"') for key in _VERSIONS if entry.get(key)), "")


@dataclass(frozen=True, eq=False)  # What is remembered of one must not serve a later listing.
class Blob:
    """`name` is its URL without any secret. `path` is what its fsspec `system` calls it."""

    name: str
    size: int
    version: str
    path: str = field(repr=False)
    system: Any = field(repr=False)

    def identity(self) -> tuple[int, str]:
        """Where the listing has no version, the first and the last bytes stand in."""
        if self.version:
            return self.size, self.version
        ends = self.read(0, _FIRST_EDGES[0]) + self.read(max(self.size - _FIRST_EDGES[0], 0), self.size)
        return self.size, hashlib.sha256(ends).hexdigest()

    def read(self, start: int, end: int) -> bytes:
        """Returns all the bytes that it has between these two places."""
        if (end := min(end, self.size)) <= start:
            return b""

        def fetch() -> bytes:
            content = self._from_web(start, end) if is_http(self.system) else self._from_store(start, end)
            if len(content) != end - start:
                raise OSError(f"{len(content):,} of {end - start:,} bytes came")
            return content

        return request(self.name, fetch)

    def open(self) -> Any:
        return _Reader(self)

    def require_unchanged(self) -> None:
        request(self.name, self._compare)

    def copy_to(self, path: Path, tell: Callable[[int], None]) -> None:
        """`tell` hears how many bytes have come."""

        def fetch() -> None:
            told = Callback(hooks={"": lambda size, value, **_: tell(value)})
            self.system.get_file(self.path, str(path), callback=told)
            self._compare()
            if (size := path.stat().st_size) != self.size:
                raise OSError(f"{size:,} of {self.size:,} bytes came")

        path.touch()  # So that the disk's refusal is not taken for the server's.
        request(self.name, fetch)

    def _from_store(self, start: int, end: int) -> bytes:
        exactly = {} if self.system.async_impl else {"cache_type": "none"}  # Or it would read ahead.
        try:
            return self.system.cat_file(self.path, start=start, end=end, **exactly)
        finally:
            self._compare()  # Afterwards, so that no byte of another version is ever used.

    def _from_web(self, start: int, end: int) -> bytes:
        """fsspec's `cat_file` hides the answer's ETag, and takes a whole file where a range was asked for."""

        async def get() -> bytes:
            session, options = await self.system.set_session(), dict(self.system.kwargs)
            options["headers"] = options.get("headers", {}) | {"Range": f"bytes={start}-{end - 1}"}
            async with session.get(self.system.encode_url(self.path), **options) as answer:
                if answer.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    raise RemoteError(self.name, *CHANGED)
                answer.raise_for_status()
                size = answer.headers.get("Content-Range", "").rpartition("/")[2]
                self._require(int(size) if size.isdecimal() else self.size, version_in(answer.headers))
                if answer.status == HTTPStatus.PARTIAL_CONTENT:
                    return await answer.read()
                if end > REMEMBERED_BYTES:
                    fix = "Give it to tfpipe.read or `tfpipe prepare`, which copy it, or use another server."
                    raise RemoteError(self.name, "its server gives no ranges of bytes", fix)
                return (await answer.content.readexactly(end))[start:]

        return sync(self.system.loop, get)

    def _compare(self) -> None:
        now = self.system.info(self.path)
        self._require(now["size"], version_in(now))

    def _require(self, size: int, version: str) -> None:
        if (size, version) != (self.size, self.version):
            raise RemoteError(self.name, *CHANGED)


class _Reader(io.BufferedIOBase):
    """Fetches by the block while it is read from the start, and after a seek only what is asked for."""

    def __init__(self, blob: Blob) -> None:
        self._blob, self._at, self._has_sought = blob, 0, False
        self._block, self._block_start = b"", 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        at = offset + (0, self._at, self._blob.size)[whence]
        self._at, self._has_sought = at, self._has_sought or at != self._at
        return at

    def read(self, size: int | None = -1) -> bytes:
        end = self._blob.size if size is None or size < 0 else min(self._at + size, self._blob.size)
        parts = []
        while self._at < end:
            parts.append(self.read1(end - self._at))
        return b"".join(parts)

    def read1(self, size: int = -1) -> bytes:
        size = _BLOCK_BYTES if size < 0 else size
        if not 0 <= self._at - self._block_start < len(self._block):
            self._block_start, self._block = self._fetch(self._at, self._at + size)
        offset = self._at - self._block_start
        content = self._block[offset : offset + size]
        self._at += len(content)
        return content

    def _fetch(self, start: int, end: int) -> tuple[int, bytes]:
        if self._has_sought and self._blob.size > _FIRST_EDGES[0]:
            return start, self._blob.read(start, end)
        for low, high in zip((0, *_FIRST_EDGES), _FIRST_EDGES, strict=False):
            if start < high:
                return low, _remembered(self._blob, low, high)
        return start, self._blob.read(start, start + _BLOCK_BYTES)


@lru_cache(maxsize=len(_FIRST_EDGES) * REQUESTS_AT_ONCE)
def _remembered(blob: Blob, start: int, end: int) -> bytes:
    """A file's start is read several times, to tell its compression, its encoding and its format."""
    return blob.read(start, end)
