"""`tfpipe.read`: from paths to a source."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tfpipe.sources.cache import converted
from tfpipe.sources.fields import Field, summary_fields
from tfpipe.sources.indexed import IndexedFile, IndexedSource
from tfpipe.sources.length_prefixed import LENGTH_PREFIXED, MAX_BYTES_IN_PLACE, LengthPrefixedSource
from tfpipe.sources.paths import Paths
from tfpipe.sources.record_file import Record, RecordFile
from tfpipe.sources.scan import Scan
from tfpipe.sources.source import Concatenated, Source
from tfpipe.sources.tfrecord import TFRECORD, TFRecordSource


def read(
    paths: Paths,
    *,
    format: str | None = None,
    source_field: str | None = None,
    target_field: str | None = None,
    on_error: str = "fail",
) -> Source:
    """Checks and indexes files of articles and abstracts, so that a fault shows before the first batch.

    Example:
        source = tfpipe.read("data/train_*.bin")
        len(source), next(iter(source))["abstract"]

    Args:
        paths: A path, a glob, a folder, or a list of them. Files are taken in sorted order.
        format: "tfrecord", "bin" or "jsonl". By default each file's content tells.
        source_field: The field that holds the article. Usual names are recognised.
        target_field: The field that holds the abstract.
        on_error: "fail" raises a `DataError` at the first bad record. "skip" counts it and goes on.
    """
    scan = Scan(paths, summary_fields(source_field, target_field), format=format, on_error=on_error)
    parts = [part for file in scan.each_file() if len((part := _index(file, scan)).file.spans)]
    scan.found = sum(len(part.file.spans) for part in parts)  # A cached copy is not scanned.
    scan.finish()

    sources = [
        reader([part.file for part in group], names)
        for (reader, names), group in itertools.groupby(parts, key=lambda part: (part.reader, part.names))
    ]
    source = sources[0] if len(sources) == 1 else Concatenated(sources)
    source.name, source.skipped = scan.name, scan.skipped
    return source


class _Part(NamedTuple):
    reader: type[IndexedSource]
    file: IndexedFile
    names: dict[str, str]


def _index(file: RecordFile, scan: Scan) -> _Part:
    if not file.compressed and file.format is TFRECORD:
        return _part(TFRecordSource, file, scan.good_records(file))
    if not file.compressed and file.format is LENGTH_PREFIXED and file.size <= MAX_BYTES_IN_PLACE:
        return _part(LengthPrefixedSource, file, scan.good_records(file))
    copy = RecordFile(converted(file, scan))
    stored = [Field(field.key, field.flag, name=field.key) for field in scan.fields]
    return _part(TFRecordSource, copy, (item for item in copy.records(stored) if isinstance(item, Record)))


def _part(reader: type[IndexedSource], file: RecordFile, records: Iterable[Record]) -> _Part:
    spans = np.fromiter((byte for record in records for byte in record.span), np.int64).reshape(-1, 2)
    return _Part(reader, IndexedFile(file.path, spans), file.names)
