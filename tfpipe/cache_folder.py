"""The cache's folder: what it holds, which of that running jobs use, and how it is kept under its cap.

A job lists the entries that it uses in a file of its own, and holds a lock beside it for as long as it lives.
"""

import math
import os
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import filelock

from tfpipe.errors import ConfigError

_DEFAULT_GIGABYTES = 50
_JOBS = ".jobs"
# Nothing else is ever deleted, in case the folder has other uses.
_OURS = re.compile(
    r"(?P<name>[0-9a-f]{32})\.(data|json)|\.(?P<draft>[0-9a-f]{32})\.[0-9a-f]{8}\.partial\.\w+"
)


class CacheEntry(NamedTuple):
    """A converted file or an index, with its receipt and any draft."""

    name: str
    files: list[Path]
    bytes: int
    last_used: float
    is_in_use: bool

    @property
    def drafts(self) -> list[Path]:
        return [file for file in self.files if file.name.startswith(".")]


def cache_folder() -> Path:
    if chosen := os.environ.get("TFPIPE_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfpipe"


def size_cap() -> float:
    """Returns the cache's cap, in bytes."""
    given = os.environ.get("TFPIPE_CACHE_GB") or _DEFAULT_GIGABYTES
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return float(given) * 1e9
    raise ConfigError(f"TFPIPE_CACHE_GB must be a number of gigabytes, such as 20, not {given!r}.")


def claim(path: Path) -> None:
    """Keeps an entry, made or yet to be made, from being removed while this process lives."""
    with suppress(OSError), _exclusive(path.parent):  # Nothing is removed from a read-only cache either.
        with _job(path.parent.absolute(), os.getpid())[0].open("a") as claims:
            print(path.stem, file=claims)
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))


def entries(folder: Path) -> list[CacheEntry]:
    """Those that were used longest ago come first."""
    claimed, found = _claimed(folder), defaultdict[str, dict[Path, os.stat_result]](dict)
    for file in folder.iterdir() if folder.is_dir() else ():
        with suppress(FileNotFoundError):  # A draft may be finished just now.
            if match := _OURS.fullmatch(file.name):
                found[match["name"] or match["draft"]][file] = file.stat()
    listed = [
        CacheEntry(
            name,
            list(files),
            sum(each.st_size for each in files.values()),
            max(each.st_atime for each in files.values()),
            name in claimed,
        )
        for name, files in found.items()
        if files
    ]
    return sorted(listed, key=lambda entry: entry.last_used)


def trim(folder: Path, most_bytes: float) -> int:
    """Removes what killed jobs left, then unused entries down to `most_bytes`. Returns the bytes freed."""
    if not folder.is_dir():
        return 0
    with _exclusive(folder):
        listed = entries(folder)
        before = size = sum(entry.bytes for entry in listed)
        unused = [entry for entry in listed if not entry.is_in_use]
        for entry in sorted(unused, key=lambda entry: not entry.drafts):
            if entry.drafts or size > most_bytes:
                for file in entry.files:
                    file.unlink(missing_ok=True)
                size -= entry.bytes
        return before - size


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    (folder / _JOBS).mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / _JOBS / "all"):
        yield


@cache
def _job(folder: Path, process_id: int) -> tuple[Path, filelock.BaseFileLock]:
    """This process's list of claims. The operating system frees its lock, however the process ends."""
    claims = folder / _JOBS / f"{uuid.uuid4().hex}.claims"
    lock = filelock.FileLock(claims.with_suffix(".lock"), thread_local=False)
    lock.acquire()
    return claims, lock


def _claimed(folder: Path) -> set[str]:
    """It also clears away the lists of jobs that have ended."""
    names = set()
    for claims in folder.glob(f"{_JOBS}/*.claims"):
        try:
            with filelock.FileLock(lock := claims.with_suffix(".lock"), timeout=0):
                claims.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
        except OSError:  # It is held, or is another user's.
            with suppress(FileNotFoundError):
                names.update(claims.read_text().split())
    return names
