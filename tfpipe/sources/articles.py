"""Articles to summarise: from data files, or from plain text with one a line."""

import sys
from collections.abc import Iterator

from tfpipe.errors import DataError
from tfpipe.sources.fields import BadRecordError, summary_fields
from tfpipe.sources.format import Format
from tfpipe.sources.lines import scan_lines
from tfpipe.sources.record_file import Record
from tfpipe.sources.scan import Scan

_PLAIN_TEXT = Format("text", lambda head: True, scan_lines)
_NOT_ONE_ARTICLE_A_LINE = {".bin", ".csv", ".json", ".jsonl", ".parquet", ".story", ".tfrecord", ".tsv"}


def from_files(path: str, source_field: str | None, on_error: str) -> Iterator[str]:
    """A skipped record stands as an empty article, so that the output still lines up with the input."""
    scan = Scan(path, summary_fields(source_field)[:1], on_error=on_error)
    for file in scan.files:
        if file.format is None and not _NOT_ONE_ARTICLE_A_LINE & set(map(str.lower, file.path.suffixes)):
            file.format = _PLAIN_TEXT
        for item in file.records(scan.fields):
            if isinstance(item, Record):
                yield item.texts["article"]
            else:
                scan.reject(item)
                yield ""
    scan.warn_of_skipped()


def from_standard_input() -> Iterator[str]:
    article, _ = summary_fields()
    for line in scan_lines(sys.stdin.buffer):
        try:
            if line.problem:
                raise BadRecordError(line.problem, "Mend the line")
            yield article.text(line.fields, "text")
        except BadRecordError as bad:
            raise DataError("standard input", bad.args[0], f"{bad.args[1]}.", line.number) from None
