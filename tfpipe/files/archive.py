"""A zip archive as a folder: its member `train.csv` has the path `data.zip/train.csv`."""

import fnmatch
import os
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tfpipe.core.errors import DataError
from tfpipe.core.storage import reading

MAGIC = b"PK\x03\x04"

_WORKBOOK_SIGNS = {"xl/workbook.xml", "xl/workbook.bin", "mimetype"}


class Member(NamedTuple):
    archive: zipfile.ZipFile
    info: zipfile.ZipInfo


def is_archive(path: Path) -> bool:
    """Whether it is a zip of data files. A workbook is a zip too, but stands for one file."""
    if not os.path.isfile(path):
        return False
    with reading(path), path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC and _WORKBOOK_SIGNS.isdisjoint(_members(path))


def archive_around(path: Path) -> Path | None:
    return next(filter(is_archive, path.parents), None)


def members_matching(archive: Path, pattern: str = "*") -> list[Path]:
    """Those that a name, a folder or a glob names, without the hidden ones that archivers add."""
    return [
        archive / name
        for name in _members(archive)
        if name == pattern or any(fnmatch.fnmatchcase(name, each) for each in (pattern, f"{pattern}/*"))
        if not any(part.startswith((".", "__MACOSX")) for part in name.split("/"))
    ]


def member_at(path: Path) -> Member | None:
    """Returns the member of a zip that `path` names, or None for an ordinary path."""
    if os.path.lexists(path) or (archive := archive_around(path)) is None:
        return None
    member = _members(archive).get(path.relative_to(archive).as_posix())
    if member and member.info.flag_bits & 1:
        raise DataError(path, "it is encrypted", "Unpack the archive with its password.")
    return member


def _members(path: Path) -> dict[str, Member]:
    status = path.stat()
    return _listed(path.absolute(), status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=8)
def _listed(path: Path, *version: int) -> dict[str, Member]:
    """Remembered, since an archive of stories has 300,000 members."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        cause = "it is a workbook or a zip archive that is cut short or damaged"
        raise DataError(path, cause, "Copy the file again.") from None
    files = [info for info in archive.infolist() if info.filename and not info.is_dir()]
    members = {Path(info.filename.lstrip("/")).as_posix(): Member(archive, info) for info in files}
    if len(members) < len(files):
        raise DataError(path, "two of its members have the same name", "Pack it again.")
    return members
