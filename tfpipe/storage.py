"""Files and folders that appear whole or not at all, and versioned JSON."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from tfpipe.errors import ConfigError, DataError

PathLike = str | os.PathLike[str]
T = TypeVar("T")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a hidden path to make a file or folder at, and renames it to `path` on success."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists and is not an empty folder.\nGive another --out, or remove it.")


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turns the operating system's refusal to read `path` into a `DataError`."""
    try:
        yield
    except OSError as error:
        cause = f"it cannot be read ({error.strerror or error})"
        raise DataError(path, cause, "Check the path and its permissions.") from None


def write_versioned(path: Path, version: int, content: dict[str, Any]) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps({"format_version": version, **content}, indent=2) + "\n", "utf-8")


def read_versioned(path: Path, version: int, parse: Callable[[dict[str, Any]], T], fix: str) -> T:
    """Gives `parse` what `write_versioned` stored. `fix` says how to make the file anew."""
    if not path.is_file():
        cause = f"it has no {path.name}" if path.parent.is_dir() else "there is no such folder"
        raise DataError(path.parent, cause, fix)
    with reading(path):
        stored = path.read_bytes()
    try:
        content = json.loads(stored)
        if (found := content.pop("format_version")) > version:
            cause = f"it has format version {found}, and this tfpipe reads up to {version}"
            raise DataError(path, cause, "Upgrade tfpipe.")
        return parse(content)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise DataError(path, f"it is damaged, or is not tfpipe's ({error!r})", fix) from None
