"""A remote file for the formats to read, range by range."""

from pathlib import Path
from typing import IO

from tfpipe.files.file import File
from tfpipe.files.remote.blob import REMEMBERED_BYTES, Blob


class RemoteFile(File):
    is_on_disk = False

    def __init__(self, blob: Blob, encoding: str | None = None) -> None:
        self._blob = blob
        super().__init__(Path(blob.name), encoding, blob.name)

    def stretch(self, start: int, end: int) -> bytes:
        return self._blob.read(start, end)

    def require_unchanged(self) -> None:
        """Each request sees to that, but a small file may be read without one."""
        if self.size <= REMEMBERED_BYTES:
            self._blob.require_unchanged()

    def identity(self, step: int) -> object:
        return self._blob.identity()

    def _status(self) -> tuple[int, object]:
        return self._blob.size, self._blob.version

    def _open_raw(self) -> IO[bytes]:
        return self._blob.open()
