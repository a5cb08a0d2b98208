"""From what a user typed to a sorted list of local files."""

import glob
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from tfpipe.errors import ConfigError, DataError, DataWarning
from tfpipe.storage import PathLike, reading

Paths = PathLike | Iterable[PathLike]

_NOT_RECORDS = {"vocab", "manifest.json"}


def list_patterns(paths: Paths) -> list[str]:
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not given or not all(isinstance(path, str | os.PathLike) and path != "" for path in given):
        raise ConfigError(f"Expected a path, a glob, a folder or a list of them, not {given!r:.80}.")
    return [os.fspath(path) for path in given]


def find_files(paths: Paths) -> list[Path]:
    """A file that is named twice is taken once."""
    found = [file for pattern in list_patterns(paths) for file in _expand(pattern)]
    return [file for _, file in sorted({os.path.abspath(file): file for file in found}.items())]


def _expand(pattern: str) -> list[Path]:
    if re.match(r"\w{2,}://", pattern):
        raise DataError(pattern, "only local files can be read", "Download it, or mount its bucket.")
    path = Path(os.path.expanduser(pattern))
    with reading(path):
        if path.is_file():
            return [path]
        if path.is_dir():
            files = [file for file in path.iterdir() if _is_data(file) and not file.name.startswith(".")]
            cause = "the folder has no data files"
            _warn_of_mixed_splits(path, files)
        elif path.exists():
            raise DataError(pattern, "it is a pipe or a device", "Save its content to a file, and give that.")
        else:
            files = [file for file in map(Path, glob.glob(str(path), recursive=True)) if _is_data(file)]
            cause = "no file matches" if re.search(r"[*?[]", pattern) else "there is no such file or folder"
    if not files:
        raise DataError(
            pattern, cause, f"Check the path{'' if path.is_absolute() else f', from {Path.cwd()}'}."
        )
    return files


def _warn_of_mixed_splits(folder: Path, files: list[Path]) -> None:
    splits = {match[1] for file in files if (match := re.match(r"(train|val|dev|test)", file.name))}
    if len(splits) > 1:
        names = " and ".join(sorted(splits))
        message = (
            f"{folder} holds {names} files, and all are read. For one split, give '{folder / 'train*'}'."
        )
        warnings.warn(message, DataWarning, stacklevel=2)


def _is_data(file: Path) -> bool:
    # A broken link is kept, so that it fails loudly instead of shrinking the data.
    return file.name not in _NOT_RECORDS and (file.is_file() or not file.exists())
