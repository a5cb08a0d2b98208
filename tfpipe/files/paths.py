"""From what a user typed to local files, and what their names say about the data."""

import glob
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tfpipe.core.errors import DataError
from tfpipe.core.storage import is_remote, local, reading, without_secrets
from tfpipe.files.archive import archive_around, is_archive, members_matching

TFDS_INFO = "dataset_info.json"

_NOT_RECORDS = re.compile(
    r"vocab|manifest\.json|tokenizer\.model|skipped\.txt|(ids|sizes)_(train|val|test)(_\d+)?|_SUCCESS"
    r"|(?i:(readme|licen[cs]e|copying)(\.(md|txt|rst))?)"
)
_NOTES = ("state.json", "features.json", "dataset_dict.json", TFDS_INFO)  # Of a library that saved the data.
_SAVED_SPLIT = ("state.json", TFDS_INFO)

# A word of its own, also in camel case.
_SPLIT = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    r"(?i:(train|val|dev(?:test)?|eval|test|h[eo]ld[-_]?out)(?:ing|id|idation|uation|set)?)"
    r"(?![a-z]|[A-Z](?![a-z]))"
)
_SHARD = re.compile(r"(?P<before>.*?)(?<!\d)(?P<number>\d{1,9})(?P<of>[-_]of[-_](?P<count>\d{1,9}))(?!\d)")


def as_paths(given: Any) -> list[str]:
    """Returns a path or a list of them as a list. It is empty if anything else is given."""
    listed = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(path, str | os.PathLike) and path != "" for path in listed):
        return []
    return [os.fspath(path) for path in listed]


def name_of(patterns: Sequence[str]) -> str:
    """What messages call them all."""
    return without_secrets(patterns[0]) + (f" and {len(patterns) - 1:,} more" if len(patterns) > 1 else "")


def find_data(pattern: str) -> list[Path]:
    """Lists files as `find_files` does, with the members of each zip archive in its place."""
    return with_members(find_files(pattern))


def with_members(files: Iterable[Path]) -> list[Path]:
    return [each for file in files for each in (_data_in_archive(file, "*") if is_archive(file) else [file])]


def data_among(paths: Sequence[str]) -> list[str]:
    """Leaves out of a remote listing what writers put beside their data."""
    described = {os.path.dirname(path) for path in paths if os.path.basename(path) == TFDS_INFO}
    return [
        path
        for path, (folder, name) in zip(paths, map(os.path.split, paths), strict=True)
        if not _NOT_RECORDS.fullmatch(name)
        if not (folder in described and (name in _NOTES or fnmatchcase(name, "cache-*.arrow")))
    ]


def files_beside(path: Path) -> Iterable[Path]:
    if is_remote(path):
        return []
    archive = archive_around(path)
    return members_matching(archive) if archive else path.parent.iterdir()


def find_files(pattern: str) -> list[Path]:
    """Lists the local files that a path, a glob or a folder names."""
    path = local(pattern)
    with reading(path):
        if path.is_file():
            return [path]
        if all((path / name).is_file() for name in _SAVED_SPLIT) or (path / "dataset_dict.json").is_file():
            files, cause = _saved_dataset(path), "the saved dataset has no data files"
        elif path.is_dir():
            of_tfds = [*path.glob("[!.]*.tfrecord-*-of-*")] if (path / TFDS_INFO).is_file() else []
            files, cause = of_tfds or [*filter(_is_data, path.glob("[!.]*"))], "the folder has no data files"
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
        if not _NOT_RECORDS.fullmatch(member.name) and member.name not in _NOTES
        if not (member.parent in saved and member.match("cache-*.arrow"))
    ]
    if not members and pattern != "*":
        raise DataError(archive / pattern, "no member matches", "Check the path.")
    if not members:
        raise DataError(archive, "the archive has no data files", "Name one, as in data.zip/NAME.")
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


def _is_data(file: Path) -> bool:
    if file.name in _NOTES and file.with_name(TFDS_INFO).is_file():
        return False
    # A broken link is kept, so that it fails loudly instead of shrinking the data.
    return not _NOT_RECORDS.fullmatch(file.name) and (file.is_file() or not file.exists())


def require_training_apart(pattern: str, paths: Sequence[str]) -> None:
    """Refuses a folder or a glob that names training files together with held-out ones."""
    common = os.path.commonprefix(list(paths))  # noqa: RUF071  What all the names have tells none apart.
    folder, shared = common.rfind("/") + 1, max(map(common.rfind, "/-_. ")) + 1
    first_of: dict[str, str] = {}
    for path in paths:
        if words := [match[1] for part in path[shared:].split("/") if (match := _SPLIT.search(part))]:
            first_of.setdefault(words[-1].lower(), path[folder:])
    training = first_of.pop("train", None)
    if training and (held_out := min(first_of.values(), default=None)):
        end = training.lower().rindex("train") + len("train")
        glob = paths[0][:folder] + training[:end] + ("*/*" if "/" in training[end:] else "*")
        raise DataError(
            without_secrets(pattern),
            f"it mixes training files, such as {training}, with held-out ones, such as {held_out}",
            f"Name one split, as in '{glob}'. To read several, list a pattern for each.",
        )


def require_all_shards(pattern: str, paths: Sequence[str]) -> None:
    """Refuses a gap among files such as train-00002-of-00016, unless the pattern itself leaves it."""
    series: dict[tuple[str, str, str], dict[int, re.Match[str]]] = defaultdict(dict)
    for folder, name in map(os.path.split, paths):
        if match := _SHARD.match(name):
            series[folder, match["before"], match["of"]][int(match["number"])] = match
    for (folder, before, of), found in series.items():
        known = found[min(found)]
        count, glob = int(known["count"]), os.path.basename(without_secrets(pattern))
        if glob == known.string:
            continue
        is_folder = not fnmatchcase(known.string, glob)
        first = 1 if count in found and 0 not in found else 0
        for number in range(first, first + count):
            name = f"{before}{number:0{len(known['number'])}}{of}{known.string[known.end() :]}"
            if number not in found and (is_folder or fnmatchcase(name, glob)):
                cause = f"this shard is missing: {len(found):,} of the {count:,} are there"
                fix = "Copy it again. To do without it, list the others, or give a glob that leaves it out."
                raise DataError(os.path.join(folder, name), cause, fix)


def promised_records(info: bytes) -> dict[str, int]:
    """Returns the number of records that a dataset_info.json gives for each shard, by the shard's name."""
    try:
        notes = json.loads(info)
        return {
            f"{notes['name']}-{split['name']}.tfrecord-{number:05}-of-{len(split['shardLengths']):05}": int(
                count
            )
            for split in notes["splits"]
            for number, count in enumerate(split["shardLengths"])
        }
    except (ValueError, KeyError, TypeError):  # It has no counts, or is another library's.
        return {}


def miscount(found: int, promised: int) -> str:
    return f"it has {found:,} records, but {TFDS_INFO} says {promised:,}"


def classic_files(folder: Path, split: str) -> list[Path]:
    """Lists a split of a folder that the classic pointer-generator's script wrote."""
    return [*folder.glob(f"{split}_*.bin")] or [*folder.glob(f"{split}.bin")]
