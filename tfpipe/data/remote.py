"""Files that `tf.io.gfile` opens."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import tensorflow as tf

from tfpipe.core.errors import DataError
from tfpipe.core.progress import Progress
from tfpipe.core.storage import PathLike, atomic

_CHUNK_BYTES, _COMPARED_BYTES = 2**26, 2**16


@contextmanager
def reading_remotely(path: PathLike) -> Iterator[None]:
    """Turns TensorFlow's refusal to read `path` into a `DataError`."""
    try:
        yield
    except tf.errors.OpError as error:
        reason = error.message.partition("\n")[0] or type(error).__name__
        cause = f"it cannot be read ({reason:.200})"
        raise DataError(path, cause, "Check the path and its permissions.") from None


def download(url: str, copy: Path) -> None:
    """Copies a file, unless `copy` has its size, date and first and last bytes. Ranks take turns."""
    with reading_remotely(url):
        stat = tf.io.gfile.stat(url)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(copy.with_name(f".{copy.name}.lock")):
            if not _is_current(copy, url, stat):
                _copy(url, copy, stat)


def _is_current(copy: Path, url: str, stat: Any) -> bool:
    if not copy.exists() or (copy.stat().st_size, copy.stat().st_mtime_ns) != (stat.length, stat.mtime_nsec):
        return False
    return _ends(url, stat.length) == _ends(copy, stat.length)


def _copy(url: str, copy: Path, stat: Any) -> None:
    for draft in copy.parent.glob(f".*.partial{copy.suffix}"):  # Of a job that was killed.
        draft.unlink()
    with atomic(copy) as draft, tf.io.gfile.GFile(url, "rb") as remote:
        with draft.open("wb") as file, Progress(f"Copying {url}", stat.length) as progress:
            for start in range(0, stat.length, _CHUNK_BYTES):
                file.write(remote.read(min(stat.length - start, _CHUNK_BYTES)))
                progress.update(file.tell())
        if draft.stat().st_size != stat.length:
            raise DataError(url, "it changed while it was being copied", "Start again.")
        os.utime(draft, ns=(stat.mtime_nsec, stat.mtime_nsec))


def _ends(path: PathLike, size: int) -> tuple[bytes, bytes]:
    count = min(size, _COMPARED_BYTES)
    with tf.io.gfile.GFile(os.fspath(path), "rb") as file:
        first = file.read(count)
        file.seek(size - count)
        return first, file.read(count)
