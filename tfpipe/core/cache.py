"""Files that are made once from a user's data, and kept in `TFPIPE_CACHE` under its cap.

A job lists the entries that it uses in a file of its own, and holds a lock beside it for as long as it lives.
"""

import hashlib
import json
import math
import os
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.storage import BUFFER_BYTES, atomic, checksum

DELETE_IT = "Delete it and start again, and it is made anew."

_VERSION = 7  # Raise it whenever the same file and options would give other records.
_untrimmed_bytes: dict[Path, float] = {}
_DEFAULT_GIGABYTES = 50
_JOBS = ".jobs"
# Nothing else is ever deleted, in case the folder has other uses.
_OURS = re.compile(
    r"(?P<name>[0-9a-f]{32})\.(data|json)|\.(?P<draft>[0-9a-f]{32})\.[0-9a-f]{8}\.partial\.\w+"
)


def cached(recipe: object, records: Callable[[], Iterable[bytes]], folder: Path | None = None) -> Path:
    """The file that `records` makes, now or earlier. The `repr` of `recipe` says all that decides it."""
    return cached_with_findings(recipe, records, dict, folder)[0]


def cached_with_findings(
    recipe: object,
    records: Callable[[], Iterable[bytes]],
    findings: Callable[[], dict[str, Any]],
    folder: Path | None = None,
    checks_itself: bool = False,
) -> tuple[Path, dict[str, Any]]:
    """Does what `cached` does, and also keeps the JSON that `findings` gives once the file is made.

    A file that `checks_itself` as it is read is not checked here.
    """
    copy = _path_for(recipe, folder)
    if (receipt := _receipt(copy, checks_itself)) is None:
        with _writing(folder):
            with atomic(copy) as draft, draft.open("wb", BUFFER_BYTES) as out:
                out.writelines(records())
            receipt = {"sha256": checksum(copy), "bytes": copy.stat().st_size, **findings()}
            with atomic(copy.with_suffix(".json")) as draft:
                draft.write_text(json.dumps(receipt))
        if folder is None:
            _keep_under_cap(copy)
    return copy, receipt


def cached_by_content(records: Iterable[bytes]) -> Path:
    """Stores records under their own digest: Python objects have no name until they are read."""
    unnamed = _path_for(uuid.uuid4())
    with _writing():
        with atomic(unnamed) as draft, draft.open("wb", BUFFER_BYTES) as out:
            out.writelines(records)
        copy = unnamed.replace(_path_for(checksum(unnamed)))
    _keep_under_cap(copy)
    return copy


def cached_copy(recipe: object, size: int, write: Callable[[Path], None]) -> Path:
    """The file of `size` bytes that `write` makes. Processes that want it at once take turns."""
    copy = _path_for(recipe)
    with _writing(), filelock.FileLock(copy.parent / _JOBS / f"copy-{copy.name[:2]}"):
        if copy.exists() and copy.stat().st_size == size:
            return copy
        with atomic(copy) as draft:
            write(draft)
    _keep_under_cap(copy)
    return copy


def content_name(path: Path) -> str:
    """What stands for a file's content. In the cache that is its name, and it need not be read."""
    is_ours = path.parent == cache_folder().resolve() and re.fullmatch(r"[0-9a-f]{32}\.data", path.name)
    return path.name if is_ours else checksum(path)


def _path_for(recipe: object, folder: Path | None = None) -> Path:
    """A `folder` of the user's own choice is theirs to tidy."""
    name = hashlib.sha256(repr((_VERSION, recipe)).encode()).hexdigest()[:32]
    path = (folder or cache_folder()) / f"{name}.data"
    if folder is None:
        claim(path)
    return path


def _keep_under_cap(new: Path) -> None:
    """Trimming lists the whole cache, so after a job's first file it waits for a hundredth of the cap."""
    cap, folder = size_cap(), new.parent
    _untrimmed_bytes[folder] = _untrimmed_bytes.get(folder, cap) + new.stat().st_size
    if _untrimmed_bytes[folder] >= cap / 100:
        _untrimmed_bytes[folder] = 0
        with suppress(OSError):  # Other users' files may not be ours to remove.
            trim(folder, cap)


def _receipt(copy: Path, checks_itself: bool) -> dict[str, Any] | None:
    """None if there is no undamaged copy."""
    with suppress(OSError, DataError, ValueError, KeyError, TypeError):
        stored = json.loads(copy.with_suffix(".json").read_bytes())
        key, found = ("bytes", copy.stat().st_size) if checks_itself else ("sha256", checksum(copy))
        if stored[key] == found:
            return stored
    return None


@contextmanager
def _writing(folder: Path | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"a copy or an index of the data cannot be written here ({error.strerror})"
        fix = f"Set {'path_to_cache' if folder else 'TFPIPE_CACHE'} to a writable folder with room."
        raise DataError(folder or cache_folder(), cause, fix) from None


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
