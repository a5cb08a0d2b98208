"""Local copies of remote files. Of the ranks of a machine, one makes each."""

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import filelock

from tfpipe.core.cache import cached_copy
from tfpipe.core.progress import Progress
from tfpipe.core.storage import atomic
from tfpipe.files.remote.blob import Blob, in_parallel


def cached_copies(name: str, blobs: Sequence[Blob]) -> dict[Blob, Path]:
    done, counting = dict.fromkeys(blobs, 0), threading.Lock()
    total = 0

    def tell(blob: Blob, size: int) -> None:
        nonlocal total
        with counting:
            total, done[blob] = total + size - done[blob], size
            progress.update(total)

    def copy(blob: Blob) -> Path:
        write = partial(blob.copy_to, tell=partial(tell, blob))
        return cached_copy((blob.name, blob.path, blob.identity()), blob.size, write)

    with Progress(f"Copying {name}", sum(blob.size for blob in blobs)) as progress:
        return dict(zip(blobs, in_parallel(copy, blobs), strict=True))


def download(blob: Blob, copy: Path) -> None:
    """Copies it into a folder of the user's, unless that has this version."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    stamp, version = copy.with_name(f".{copy.name}.version"), repr(blob.identity())
    with filelock.FileLock(copy.with_name(f".{copy.name}.lock")):
        is_whole = stamp.exists() and copy.exists() and copy.stat().st_size == blob.size
        if is_whole and stamp.read_text() == version:
            return
        for stale in (stamp, *copy.parent.glob(f".*.partial{copy.suffix}")):  # Or a killed job's draft.
            stale.unlink(missing_ok=True)
        with atomic(copy) as draft, Progress(f"Copying {blob.name}", blob.size) as progress:
            blob.copy_to(draft, progress.update)
        stamp.write_text(version)
