"""`tfpipe.read`: from files or Python objects to a source."""

import os
from collections.abc import Sequence
from typing import Any

from tfpipe.errors import ConfigError
from tfpipe.formats.jack import holds_questions
from tfpipe.formats.megatron import prefixes_in
from tfpipe.formats.paths import require_one_split_each
from tfpipe.formats.scan import ReadOptions, Scan
from tfpipe.processes import require_unforked
from tfpipe.sources.indexed import IndexedSource
from tfpipe.sources.indexing import index
from tfpipe.sources.questions import read_questions
from tfpipe.sources.source import Source, joined
from tfpipe.sources.tokens import TokenSource


def read(
    paths: Any,
    *,
    format: str | None = None,
    source_field: str | None = None,
    target_field: str | Sequence[str] | None = None,
    target_list: str | None = None,
    encoding: str | None = None,
    on_error: str = "fail",
    keep: Sequence[str] = (),
    weight_field: str | None = None,
) -> Source:
    """Checks and indexes records, so that a fault shows before the first batch.

    Records are pairs of texts, or Megatron's sequences of tokens, or questions. For remote files,
    a `tf.data.Dataset`, or more data than you care to wait for, use `tfpipe.stream`.

    Example:
        ```python
        source = tfpipe.read("data/train_*.bin")
        len(source), next(iter(source))["abstract"]
        source = tfpipe.read([("An article.", "Its summary.")])
        ```

    Args:
        paths: A path, a glob, a folder, a zip, or a list of them; files are taken in sorted order. Or
            records: dicts or pairs in any iterable, a Hugging Face `Dataset`, or a `DataFrame`.
        format: "csv", "tsv", "jsonl", "json", "xlsx", "parquet", "arrow", "story", "tfrecord" or "bin".
            By default each file's content tells.
        source_field: The field that holds the article, or its column number. Usual names are recognised.
        target_field: The same for the abstract. A list of fields holds several references: the first is
            trained on, and scoring takes the best.
        target_list: What a list in that field holds: "sentences", or alternative "references".
        encoding: That of text files. By default UTF-8, UTF-16 or Windows-1252, by content.
        on_error: "fail" raises a `DataError` at the first bad record. "skip" counts it and goes on.
        keep: Further fields, which travel with each record into the batch.
        weight_field: The field with each record's weight, which the batch gets as `sample_weight`.

    Returns:
        A `Source`: it has a length, and gives records as dicts by index or by iteration.

    Raises:
        DataError: At the first missing file or bad record. It names the file, the record and the fix.
            Also if one folder or glob mixes training files with held-out ones.
        ConfigError: If an argument is impossible, or the data never ends.
    """
    options = ReadOptions(
        format, source_field, target_field, target_list, encoding, on_error, keep, weight_field
    )
    require_unforked()
    listed = paths if isinstance(paths, list | tuple) else [paths]
    require_one_split_each(os.fspath(path) for path in listed if isinstance(path, str | os.PathLike) and path)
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
    source = joined([IndexedSource(files) for files in index(scan)])
    source.name, source.skipped, source.errors = scan.name, scan.faults.count, scan.faults.errors
    return source
