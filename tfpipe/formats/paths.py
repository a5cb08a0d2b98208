"""From what a user typed to a sorted list of local files."""

import glob
import json
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from tfpipe.errors import DataError, DataWarning
from tfpipe.formats.archive import archive_around, is_archive, members_matching
from tfpipe.storage import is_remote, local, reading

_SPLIT = re.compile(r"(?:^|[-_.])(train|val|dev|test)(?=(?:ing|id|idation)?(?![a-z]))")
_NOT_RECORDS = re.compile(
    r"vocab|manifest\.json|tokenizer\.model|skipped\.txt|(ids|sizes)_(train|val|test)(_\d+)?"
)
_SAVED_SPLIT = ("state.json", "dataset_info.json")
_IN_ARCHIVES = re.compile(r"(?i)(readme|licen[cs]e|copying)(\.\w+)?|state\.json|dataset_(info|dict)\.json")


def find_files(patterns: Iterable[str]) -> list[Path]:
    """Lists the files that some paths, globs or folders name, each once."""
    found = [file for pattern in patterns for file in _expand(pattern)]
    return [file for _, file in sorted({os.path.abspath(file): file for file in found}.items())]


def find_data(patterns: Iterable[str]) -> list[Path]:
    """Lists files as `find_files` does, with the members of each zip archive in its place."""
    files = find_files(patterns)
    return [each for file in files for each in (_data_in_archive(file, "*") if is_archive(file) else [file])]


def files_beside(path: Path) -> Iterable[Path]:
    archive = archive_around(path)
    return members_matching(archive) if archive else path.parent.iterdir()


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
        if all((path / name).is_file() for name in _SAVED_SPLIT) or (path / "dataset_dict.json").is_file():
            files, cause = _saved_dataset(path), "the saved dataset has no data files"
        elif path.is_dir():
            files = [*filter(_is_data, path.glob("[!.]*"))]
            cause = "the folder has no data files"
            warn_of_mixed_splits(str(path), list(map(str, files)))
        elif path.exists():
            raise DataError(pattern, "it is a pipe or a device", "Save its content to a file, and give that.")
        elif archive := archive_around(path):
            return _data_in_archive(archive, path.relative_to(archive).as_posix())
        else:
            files = [file for file in map(Path, glob.glob(str(path), recursive=True)) if _is_data(file)]
            cause = "no file matches" if re.search(r"[*?[]", pattern) else "there is no such file or folder"
    if not files:
        raise DataError(
            pattern, cause, f"Check the path{'' if path.is_absolute() else f', from {Path.cwd()}'}."
        )
    return files


def _data_in_archive(archive: Path, pattern: str) -> list[Path]:
    """The members that a name, a folder or a glob gives, at any depth, by the rules of a real folder."""
    members = sorted(members_matching(archive, pattern), key=str)
    if archive / pattern in members:
        return [archive / pattern]
    saved = {member.parent for member in members if member.name == "state.json"}
    for member in members:
        if member.name == "dataset_dict.json":
            raise _choose_a_split(member.parent, saved)
    members = [
        member
        for member in members
        if not _is_aside(member) and not (member.parent in saved and member.match("cache-*.arrow"))
    ]
    if not members and pattern != "*":
        raise DataError(archive / pattern, "no member matches", "Check the path.")
    if not members:
        raise DataError(archive, "the archive has no data files", "Name one, as in data.zip/NAME.")
    by_split = {
        splits[0]: folder
        for folder in sorted({member.parent for member in members})
        if (splits := splits_among(folder.relative_to(archive).parts))
    }
    if len(by_split) > 1:
        message = f"{archive} holds {' and '.join(sorted(by_split))} folders, and all are read."
        one = by_split.get("train", min(by_split.values()))
        warnings.warn(f"{message} For one split, give '{one}'.", DataWarning, stacklevel=2)
    else:
        warn_of_mixed_splits(os.path.commonpath([m.parent for m in members]), list(map(str, members)))
    return members


def _choose_a_split(folder: Path, saved: Iterable[Path]) -> DataError:
    splits = sorted(path.name for path in saved) or ["train"]
    fix = f"Choose one, as in {folder / ('train' if 'train' in splits else splits[0])}."
    return DataError(folder, f"it holds the splits {', '.join(splits)}", fix)


def _saved_dataset(folder: Path) -> list[Path]:
    """What `datasets` saved. The results of its `map` may lie there too, and are not the data."""
    if (folder / "dataset_dict.json").is_file():
        raise _choose_a_split(folder, (path.parent for path in folder.glob("*/state.json")))
    try:
        state = json.loads((folder / "state.json").read_bytes())
        return [folder / file["filename"] for file in state["_data_files"]]
    except (ValueError, KeyError, TypeError):
        raise DataError(folder / "state.json", "it is damaged", "Save the dataset again.") from None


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


def _is_aside(member: Path) -> bool:
    return any(names.fullmatch(member.name) for names in (_NOT_RECORDS, _IN_ARCHIVES))


def _is_data(file: Path) -> bool:
    # A broken link is kept, so that it fails loudly instead of shrinking the data.
    return not _NOT_RECORDS.fullmatch(file.name) and (file.is_file() or not file.exists())
