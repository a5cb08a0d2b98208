"""`tfpipe.read`: from files or Python objects to a source."""

import itertools
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfpipe.errors import ConfigError
from tfpipe.sources.conversion import converted
from tfpipe.sources.fields import OWN_FIELDS
from tfpipe.sources.indexed import IndexedFile, IndexedSource
from tfpipe.sources.input import Input
from tfpipe.sources.jack import holds_questions, read_questions
from tfpipe.sources.length_prefixed import LENGTH_PREFIXED, MAX_BYTES_IN_PLACE, LengthPrefixedSource
from tfpipe.sources.megatron import prefixes_in
from tfpipe.sources.record_file import RecordFile
from tfpipe.sources.scan import Faults, ReadOptions, Scan
from tfpipe.sources.source import Source, joined
from tfpipe.sources.tfrecord import TFRECORD, TFRecordSource, index_sound_file
from tfpipe.sources.tokens import TokenSource

_SMALL_BYTES = 2**20


def read(
    paths: Any,
    *,
    format: str | None = None,
    source_field: str | None = None,
    target_field: str | None = None,
    target_list: str | None = None,
    encoding: str | None = None,
    on_error: str = "fail",
) -> Source:
    """Checks and indexes records, so that a fault shows before the first batch.

    Records are pairs of texts, or Megatron's sequences of tokens, or Jack's questions.

    Example:
        source = tfpipe.read("data/train_*.bin")
        len(source), next(iter(source))["abstract"]
        source = tfpipe.read([("An article.", "Its summary.")])

    Args:
        paths: A path, a glob, a folder, or a list of them; files are taken in sorted order. Or records:
            dicts or pairs in any iterable, a Hugging Face `Dataset`, or a `DataFrame`.
        format: "csv", "tsv", "jsonl", "json", "parquet", "story", "tfrecord" or "bin". By default each
            file's content tells.
        source_field: The field that holds the article, or its column number. Usual names are recognised.
        target_field: The same for the abstract.
        target_list: What a list in that field holds: "sentences", or alternative "references".
        encoding: That of text files. By default UTF-8, UTF-16 or Windows-1252, by content.
        on_error: "fail" raises a `DataError` at the first bad record. "skip" counts it and goes on.
    """
    options = ReadOptions(format, source_field, target_field, target_list, encoding, on_error)
    special = read_special(paths, options)
    return read_scan(Scan(paths, options)) if special is None else special


def read_special(paths: Any, options: ReadOptions) -> Source | None:
    """The formats whose records are no pairs of texts. None for any other."""
    if options.format is None and (prefixes := prefixes_in(paths)):
        if options != ReadOptions(on_error=options.on_error):
            raise ConfigError(f"{prefixes[0]} is an indexed dataset, which has no fields and no encoding.")
        return joined(list(map(TokenSource.open, prefixes)))
    return read_questions(paths, options) if holds_questions(paths, options) else None


def read_scan(scan: Scan) -> Source:
    with scan.progress:
        parts = [part for part in _parts(scan) if len(part.file.spans)]
    scan.found = sum(len(part.file.spans) for part in parts)
    scan.finish()

    sources = [
        reader([part.file for part in group], names)
        for (reader, names), group in itertools.groupby(parts, key=lambda part: (part.reader, part.names))
    ]
    source = joined(sources)
    source.name, source.skipped, source.errors = scan.name, scan.faults.count, scan.faults.errors
    return source


class _Part(NamedTuple):
    reader: type[IndexedSource]
    file: IndexedFile
    names: dict[str, str]


def _parts(scan: Scan) -> Iterator[_Part]:
    for shares_a_copy, inputs in itertools.groupby(scan.inputs, _is_small_and_needs_a_copy):
        if shares_a_copy:  # A folder of stories may hold 300,000 files.
            yield _copied(list(inputs), scan)
        else:
            yield from (_in_place(input, scan) or _copied([input], scan) for input in inputs)


def _is_small_and_needs_a_copy(input: Input) -> bool:
    return _reader(input) is None and sum(file.size for file in input.files) < _SMALL_BYTES


def _reader(input: Input) -> type[IndexedSource] | None:
    if not isinstance(input, RecordFile) or input.file.compressed:
        return None
    if input.format is LENGTH_PREFIXED and input.file.size <= MAX_BYTES_IN_PLACE:
        return LengthPrefixedSource
    return TFRecordSource if input.format is TFRECORD else None


def _in_place(input: Input, scan: Scan) -> _Part | None:
    """None if the graph cannot read the file itself, or would find a list in place of a text."""
    if (reader := _reader(input)) is None:
        return None
    faults, spans = Faults(scan.faults.on_error), array("q")
    for _, entry in scan.good_records([input], faults):
        if not all(isinstance(entry.fields[name], bytes) for name in input.names.values()):
            return None
        spans.extend((entry.byte or 0, entry.end))
    scan.faults.add(faults.errors, faults.count)
    return _Part(reader, IndexedFile(input.files[0].path, np.reshape(spans, (-1, 2))), input.names)


def _copied(inputs: Sequence[Input], scan: Scan) -> _Part:
    return _Part(TFRecordSource, index_sound_file(converted(inputs, scan)), OWN_FIELDS)
