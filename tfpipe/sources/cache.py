"""TFRecord copies of the inputs that cannot be read at an offset."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tfpipe.errors import DataError
from tfpipe.sources.input import Input
from tfpipe.sources.scan import Faults, Scan
from tfpipe.sources.tfrecord import to_tfrecord
from tfpipe.storage import atomic, checksum

_VERSION = 2  # Raise it whenever the same file and options would give other records.


def cache_folder() -> Path:
    if chosen := os.environ.get("TFPIPE_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfpipe"


def cached(recipe: object, records: Callable[[], Iterable[bytes]]) -> Path:
    """The file that `records` makes, now or earlier. The `repr` of `recipe` says all that decides it."""
    copy = _path_for(recipe)
    if _receipt(copy) is None:
        _store(copy, records(), dict)
    return copy


def converted(inputs: Sequence[Input], scan: Scan) -> Path:
    """One copy of `inputs`, made now or earlier. Either way `scan` hears of guesses and faults."""
    faults = Faults(scan.faults.on_error)
    records = (to_tfrecord(record.texts) for record in scan.good_records(inputs, faults))
    if not (files := [file for input in inputs for file in input.files]):
        with _writing():  # What Python objects hold is known only once they have been read.
            unnamed = _path_for(uuid.uuid4())
            with atomic(unnamed) as draft, draft.open("wb") as out:
                out.writelines(records)
            scan.faults.add(faults.errors, faults.count)
            return unnamed.replace(_path_for(checksum(unnamed)))

    places = {str(file.path): at for at, file in enumerate(files)}  # The same content may have other names.

    def findings() -> dict[str, Any]:
        return {
            "skipped": faults.count,
            "errors": [(places[error.file], *error.args[1:]) for error in faults.errors],
            "guesses": [(at, guess) for at, file in enumerate(files) for guess in file.guesses],
        }

    copy = _path_for(([checksum(file.path) for file in files], [input.kind for input in inputs], scan.fields))
    found = _receipt(copy) or _store(copy, records, findings)
    for at, guess in found["guesses"]:
        files[at].announce(guess)
    scan.announce(files)
    scan.faults.add([DataError(files[at].path, *args) for at, *args in found["errors"]], found["skipped"])
    return copy


def _path_for(recipe: object) -> Path:
    return cache_folder() / f"{hashlib.sha256(repr((_VERSION, recipe)).encode()).hexdigest()[:32]}.tfrecord"


def _receipt(copy: Path) -> dict[str, Any] | None:
    """None if there is no sound copy."""
    with suppress(OSError, DataError, ValueError, KeyError, TypeError):
        stored = json.loads(copy.with_suffix(".json").read_bytes())
        if stored["sha256"] == checksum(copy):
            return stored
    return None


def _store(copy: Path, records: Iterable[bytes], findings: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    with _writing():
        with atomic(copy) as draft, draft.open("wb") as out:
            out.writelines(records)
        receipt = {"sha256": checksum(copy), **findings()}
        with atomic(copy.with_suffix(".json")) as draft:
            draft.write_text(json.dumps(receipt))
    return receipt


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"a TFRecord copy of the data cannot be written here ({error.strerror})"
        raise DataError(cache_folder(), cause, "Set TFPIPE_CACHE to a writable folder with room.") from None
