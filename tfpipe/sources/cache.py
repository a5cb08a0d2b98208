"""TFRecord copies of the files that cannot be read at an offset."""

import hashlib
import json
import os
from pathlib import Path

from tfpipe.errors import DataError
from tfpipe.sources.record_file import RecordFile
from tfpipe.sources.scan import Scan
from tfpipe.sources.tfrecord import to_tfrecord
from tfpipe.storage import atomic, reading

_VERSION = 1  # Raise it whenever the same file and options would give other records.


def cache_folder() -> Path:
    if chosen := os.environ.get("TFPIPE_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfpipe"


def converted(file: RecordFile, scan: Scan) -> Path:
    """Returns the copy of `file`, made now or earlier. Either way `scan` hears of its bad records."""
    copy = cache_folder() / f"{_key(file, scan)}.tfrecord"
    receipt = copy.with_suffix(".json")
    if (errors := _stored_errors(file, copy, receipt)) is not None:
        for error in errors:
            scan.reject(error)
        return copy

    errors = []
    try:
        with atomic(copy) as draft, draft.open("wb") as out:
            out.writelines(to_tfrecord(record.texts) for record in scan.good_records(file, errors))
        with atomic(receipt) as draft:
            draft.write_text(json.dumps({"sha256": _digest(copy), "errors": [e.args[1:] for e in errors]}))
    except OSError as error:
        cause = f"a TFRecord copy of {file.path} cannot be written here ({error.strerror})"
        raise DataError(copy.parent, cause, "Set TFPIPE_CACHE to a writable folder with room.") from None
    return copy


def _stored_errors(file: RecordFile, copy: Path, receipt: Path) -> list[DataError] | None:
    """None if there is no sound copy."""
    try:
        stored = json.loads(receipt.read_bytes())
        if stored["sha256"] == _digest(copy):
            return [DataError(file.path, *args) for args in stored["errors"]]
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


def _key(file: RecordFile, scan: Scan) -> str:
    with reading(file.path):
        recipe = (_VERSION, _digest(file.path), file.format and file.format.name, scan.fields)
    return hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()
