"""One pass that checks every record, and finds its place: in its own file, or else in a TFRecord copy."""

import itertools
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.core.cache import cached_by_content, cached_with_findings
from tfpipe.core.errors import DataError
from tfpipe.data.example_files import ExampleFiles, IndexedFile, digests_of
from tfpipe.data.records import Records
from tfpipe.data.source import Source, joined
from tfpipe.data.spec import RecordSpec
from tfpipe.files.fields import Texts
from tfpipe.files.input import Input, Record, RecordFile
from tfpipe.files.kept import Kind, KindsSeen, plain
from tfpipe.files.scan import Faults, Scan
from tfpipe.files.tfrecord import TFRECORD, spans_in, to_tfrecord

_SMALL_BYTES = 2**20


class _Part(NamedTuple):
    file: IndexedFile
    features: dict[str, str]  # For each key, the feature that has it under another name.
    kinds: KindsSeen


class IndexedSource(Source):
    def __init__(self, files: ExampleFiles) -> None:
        self._files, self.spec, self.alarms = files, files.spec, [files.alarm]

    def __len__(self) -> int:
        return len(self._files)

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._files.gather(numbers)

    def record(self, number: int) -> Texts:
        return self._files.record(number)

    def __iter__(self) -> Iterator[Texts]:
        return iter(self._files)

    def cache_key(self) -> object:
        return self._files.cache_key()


def source_of(scan: Scan, spec: RecordSpec) -> Source:
    """Indexes all the good records, in order. Neighbouring files that are alike are read together."""
    with scan.progress:
        parts = [part for part in _parts(scan) if len(part.file.spans)]
    scan.found = sum(len(part.file.spans) for part in parts)
    scan.finish()
    kinds = KindsSeen(pair for part in parts for pair in part.kinds.pairs).widest()
    parts = [
        part if part.kinds.fit(kinds) else _recast(part, spec.stored(kinds, part.features)) for part in parts
    ]
    alike = [
        ExampleFiles([part.file for part in group], spec.stored(kinds, features))
        for features, group in itertools.groupby(parts, key=lambda part: part.features)
    ]
    source = joined([IndexedSource(files) for files in alike])
    source.name, source.skipped, source.errors = scan.name, scan.faults.count, scan.faults.errors
    return source


def _parts(scan: Scan) -> Iterator[_Part]:
    for shares_a_copy, inputs in itertools.groupby(scan.inputs, _is_small_and_needs_a_copy):
        if shares_a_copy:  # A folder of stories may hold 300,000 files.
            yield _copied(list(inputs), scan)
        else:
            yield from (_in_place(input, scan) or _copied([input], scan) for input in inputs)


def _is_small_and_needs_a_copy(input: Input) -> bool:
    return not _is_plain_tfrecord(input) and sum(file.size for file in input.files) < _SMALL_BYTES


def _is_plain_tfrecord(input: Input) -> bool:
    return isinstance(input, RecordFile) and input.format is TFRECORD and not input.file.is_packed


def _in_place(input: Input, scan: Scan) -> _Part | None:
    """None if the graph cannot read the file itself."""
    if not _is_plain_tfrecord(input) or scan.wanted.texts[-1].further:
        return None
    faults, kinds, spans = Faults(scan.faults.on_error), KindsSeen(), array("q")
    digests = array("q")
    for records in _in_groups(scan.good_records([input], faults, kinds)):
        if not all(_is_stored_as_read(record, input) for record in records):
            return None
        spans.extend(edge for record in records for edge in (record.entry.byte or 0, record.entry.end))
        digests.extend(digests_of(tf.constant([record.entry.payload for record in records])).numpy())
    scan.faults.add(faults.errors, faults.count)
    file = IndexedFile(input.files[0].path, np.reshape(spans, (-1, 2)), np.array(digests))
    return _Part(file, {key: it for key, it in (input.names | input.kept_names).items() if it != key}, kinds)


def _in_groups(records: Iterator[Record]) -> Iterator[list[Record]]:
    """Those that start in the same megabyte."""
    return (list(group) for _, group in itertools.groupby(records, lambda each: (each.entry.byte or 0) >> 20))


def _is_stored_as_read(record: Record, input: Input) -> bool:
    """A list in the place of a text must be joined, and a whole number that is a weight must be cast."""
    stored = record.entry.fields
    if record.entry.payload is None or not input.names:
        return False
    return all(isinstance(stored[name], bytes) for name in input.names.values()) and all(
        Kind.of(plain(stored[name], name)) == Kind.of(record.texts[key])
        for key, name in input.kept_names.items()
    )


def _copied(inputs: Sequence[Input], scan: Scan) -> _Part:
    """One copy of `inputs`, made now or earlier. Either way `scan` hears of guesses and faults."""
    faults, kinds = Faults(scan.faults.on_error), KindsSeen()
    records = (to_tfrecord(record.texts) for record in scan.good_records(inputs, faults, kinds))
    if not (files := [file for input in inputs for file in input.files]):
        copy = cached_by_content(records)
        scan.faults.add(faults.errors, faults.count)
        return _own(copy, kinds)

    places = {file.name: at for at, file in enumerate(files)}  # The same content may have other names.

    def findings() -> dict[str, Any]:
        return {
            "skipped": faults.count,
            "errors": [(places[error.file], *error.args[1:]) for error in faults.errors],
            "guesses": [(at, guess) for at, file in enumerate(files) for guess in file.guesses],
            "kinds": sorted(kinds.pairs),
        }

    checksums = [file.checksum() for file in files]
    recipe = checksums, [input.kind for input in inputs], scan.wanted
    copy, found = cached_with_findings(recipe, lambda: records, findings)
    for at, guess in found["guesses"]:
        files[at].announce(guess)
    scan.announce(files)
    scan.faults.add([DataError(files[at].name, *args) for at, *args in found["errors"]], found["skipped"])
    return _own(copy, KindsSeen(found["kinds"]))


def _recast(part: _Part, spec: RecordSpec) -> _Part:
    """A copy in which each kept field has the type that holds it in all the parts."""
    files = ExampleFiles([part.file], spec)
    copy = cached_by_content(to_tfrecord(files.record(number)) for number in range(len(files)))
    return _own(copy, KindsSeen(spec.kinds.items()))


def _own(copy: Path, kinds: KindsSeen) -> _Part:
    return _Part(IndexedFile(copy, spans_in(copy)), {}, kinds)
