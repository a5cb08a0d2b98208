"""From what a user typed to a sorted list of local files."""

import glob
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from tfpipe.errors import DataError, DataWarning
from tfpipe.storage import is_remote, local, reading

_SPLIT = re.compile(r"(?:^|[-_.])(train|val|dev|test)(?=(?:ing|id|idation)?(?![a-z]))")
_NOT_RECORDS = re.compile(
    r"vocab|manifest\.json|tokenizer\.model|skipped\.txt|(ids|sizes)_(train|val|test)(_\d+)?"
)


def find_files(patterns: Iterable[str]) -> list[Path]:
    """A file that is named twice is taken once."""
    found = [file for pattern in patterns for file in _expand(pattern)]
    return [file for _, file in sorted({os.path.abspath(file): file for file in found}.items())]


def _expand(pattern: str) -> list[Path]:
    if is_remote(pattern):
        fix = (
            "Give TFRecord files to tfpipe.stream or `tfpipe train`. Download others, or mount their bucket."
        )
        raise DataError(pattern, "only local files can be read and indexed", fix)
    path = local(pattern)
    with reading(path):
        if path.is_file():
            return [path]
        if path.is_dir():
            files = [*filter(_is_data, path.glob("[!.]*"))]
            cause = "the folder has no data files"
            warn_of_mixed_splits(str(path), list(map(str, files)))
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


def splits_among(names: Iterable[str]) -> list[str]:
    """The splits that some file names speak of, as train_000.bin and news-test.tfrecord-00001 do."""
    return sorted({found[-1] for name in names if (found := _SPLIT.findall(os.path.basename(name)))})


def warn_of_mixed_splits(folder: str, names: list[str]) -> None:
    if len(splits := splits_among(names)) > 1:
        one = os.path.join(
            folder,
            "train*" if any(os.path.basename(name).startswith("train") for name in names) else "*train*",
        )
        message = (
            f"{folder} holds {' and '.join(splits)} files, and all are read. For one split, give '{one}'."
        )
        warnings.warn(message, DataWarning, stacklevel=2)


def _is_data(file: Path) -> bool:
    # A broken link is kept, so that it fails loudly instead of shrinking the data.
    return not _NOT_RECORDS.fullmatch(file.name) and (file.is_file() or not file.exists())
