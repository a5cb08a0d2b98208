"""TFRecord copies of the inputs that cannot be read at an offset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfpipe.errors import DataError
from tfpipe.sources.cache import cached_by_content, cached_with_findings
from tfpipe.sources.input import Input
from tfpipe.sources.scan import Faults, Scan
from tfpipe.sources.tfrecord import to_tfrecord
from tfpipe.storage import checksum


def converted(inputs: Sequence[Input], scan: Scan) -> Path:
    """One copy of `inputs`, made now or earlier. Either way `scan` hears of guesses and faults."""
    faults = Faults(scan.faults.on_error)
    records = (to_tfrecord(record.texts) for record in scan.good_records(inputs, faults))
    if not (files := [file for input in inputs for file in input.files]):
        copy = cached_by_content(records)
        scan.faults.add(faults.errors, faults.count)
        return copy

    places = {str(file.path): at for at, file in enumerate(files)}  # The same content may have other names.

    def findings() -> dict[str, Any]:
        return {
            "skipped": faults.count,
            "errors": [(places[error.file], *error.args[1:]) for error in faults.errors],
            "guesses": [(at, guess) for at, file in enumerate(files) for guess in file.guesses],
        }

    recipe = ([checksum(file.path) for file in files], [input.kind for input in inputs], scan.fields)
    copy, found = cached_with_findings(recipe, lambda: records, findings)
    for at, guess in found["guesses"]:
        files[at].announce(guess)
    scan.announce(files)
    scan.faults.add([DataError(files[at].path, *args) for at, *args in found["errors"]], found["skipped"])
    return copy
