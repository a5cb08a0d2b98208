"""Texts that have no target: from data files, or from plain text with one a line."""

import codecs
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tfpipe.core.errors import DataError
from tfpipe.core.limits import over_the_limit
from tfpipe.files.aligned import names_a_format
from tfpipe.files.encodings import SELF_EVIDENT, guessed_encoding
from tfpipe.files.fields import Texts
from tfpipe.files.format import Format
from tfpipe.files.input import Record, RecordFile
from tfpipe.files.lines import PLAIN_TEXT, TOO_LONG, WHOLE_TEXT, split_lines
from tfpipe.files.listing import data_files
from tfpipe.files.options import ReadOptions
from tfpipe.files.paths import name_of
from tfpipe.files.scan import Faults, Listed, Scan
from tfpipe.files.table.table import TABLE, has_named_header
from tfpipe.pairs.wanted import WantedPairs


def scan_of_texts(
    paths: Path | Sequence[str] | Listed, options: ReadOptions, label: str | None = None
) -> Scan:
    """Returns a scan for records that need only an article."""

    def format_of(input: RecordFile) -> Format | None:
        return PLAIN_TEXT if _is_plain_text(input, options) else input.format

    return Scan(paths, options, _articles(options), label, format_of=format_of)


def scan_of_whole_files(paths: Path | Sequence[str], options: ReadOptions, label: str | None = None) -> Scan:
    """Returns a scan in which each file's text is an article."""
    return Scan(paths, options, _articles(options), label, format_of=lambda input: WHOLE_TEXT)


def from_files(path: str, options: ReadOptions) -> Iterator[Texts]:
    """A skipped record stands as an empty article, so that the output still lines up with the input."""
    scan = scan_of_texts(Listed(name_of([path]), data_files([path], options, copies=False)), options)
    skipped = {"article": ""} | {field.key: None for field in scan.wanted.kept}
    for input in scan.inputs:
        for item in input.records(scan.wanted):
            scan.announce(input.files)
            if not isinstance(item, Record):
                scan.faults.add([item])
            yield item.texts if isinstance(item, Record) else skipped
    scan.faults.warn()


def from_whole_files(path: str, options: ReadOptions) -> Iterator[Texts]:
    """One article for each `file`, which is empty if the file is, or if it is skipped."""
    faults, wanted = Faults(options.on_error), _articles(ReadOptions())
    for file in data_files([path], options, copies=False):
        item = next(RecordFile(file, WHOLE_TEXT).records(wanted), None)
        if isinstance(item, DataError):
            faults.add([item])
        yield {"article": item.texts["article"] if isinstance(item, Record) else "", "file": file.name}
    faults.warn()


def _articles(options: ReadOptions) -> WantedPairs:
    wanted = WantedPairs.of(options)
    return replace(wanted, texts=wanted.texts[:1])


def _is_plain_text(input: RecordFile, options: ReadOptions) -> bool:
    """Prose has commas too, so a table must show itself by its name or by a header with both fields."""
    names_fields = options.source_field or options.keep
    if input.format is not TABLE or options.format or names_fields or names_a_format(Path(input.name)):
        return False
    return not has_named_header(input.file, WantedPairs.of(options).texts)


def from_standard_input(encoding: str | None) -> Iterator[str]:
    for number, line in enumerate(split_lines(_standard_input(encoding)), 1):
        if line == TOO_LONG:
            raise DataError("standard input", over_the_limit(), "Give one article a line.", number)
        try:
            yield line.encode().decode().removeprefix("\ufeff")
        except UnicodeError:
            fix = "Give UTF-8, or name the encoding with --encoding."
            raise DataError("standard input", "it is not valid UTF-8", fix, number) from None


def _standard_input(encoding: str | None) -> Iterator[str]:
    chunks = iter(lambda: sys.stdin.buffer.read1(2**16), b"")  # type: ignore[union-attr]
    decoder = None
    try:
        for chunk in chunks:
            if encoding is None:  # A few lines are too little to guess from.
                encoding = guess if (guess := guessed_encoding(chunk)) in SELF_EVIDENT else "utf-8"
            decoder = decoder or codecs.getincrementaldecoder(encoding)("surrogateescape")
            yield decoder.decode(chunk)
        yield decoder.decode(b"", final=True) if decoder else ""
    except UnicodeError:
        raise DataError("standard input", f"its {encoding} text is broken", "Give UTF-8.") from None
