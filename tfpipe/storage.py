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
    """Yields a hidden path to make a file or folder at, and puts it at `path` on success.

    A folder that exists may be a mount point or someone's working directory, so it is filled and not
    replaced. Its JSON file, by which readers know it, arrives last.
    """
    path = path.resolve()
    exists = path.is_dir()
    (parent := path if exists else path.parent).mkdir(parents=True, exist_ok=True)
    draft = parent / f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}"
    try:
        yield draft
        if exists and draft.is_dir():
            for file in sorted(draft.iterdir(), key=lambda file: file.suffix == ".json"):
                os.replace(file, path / file.name)
        else:
            os.replace(draft, path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def require_unused(folder: Path) -> None:
    if blocker := next(filter(Path.is_file, folder.parents), None):
        raise ConfigError(f"{blocker} is a file, so {folder} cannot be made.\nGive another --out.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists and is not an empty folder.\nGive another --out, or remove it.")


def why_not(folder: Path, lacks: str) -> str:
    """Why `folder` is of no use: `lacks`, unless it is no folder at all."""
    if folder.is_dir():
        return lacks
    return "it is a file, not a folder" if folder.exists() else "there is no such folder"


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
        raise DataError(path.parent, why_not(path.parent, f"it has no {path.name}"), fix)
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
