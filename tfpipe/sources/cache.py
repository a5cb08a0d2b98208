"""Files that are made once from a user's data, and kept in `TFPIPE_CACHE`."""

import hashlib
import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tfpipe.cache_folder import cache_folder, claim, size_cap, trim
from tfpipe.errors import DataError
from tfpipe.storage import atomic, checksum

DELETE_IT = "Delete it and start again, and it is made anew."

_VERSION = 6  # Raise it whenever the same file and options would give other records.
_untrimmed_bytes: dict[Path, float] = {}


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
            with atomic(copy) as draft, draft.open("wb") as out:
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
        with atomic(unnamed) as draft, draft.open("wb") as out:
            out.writelines(records)
        copy = unnamed.replace(_path_for(checksum(unnamed)))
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
