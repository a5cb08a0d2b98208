"""CSV and TSV, as people and spreadsheets save them."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tfpipe.core.errors import counted
from tfpipe.core.limits import MAX_COLUMNS
from tfpipe.files.fields import BadRecordError, Field, plain_name, recognised
from tfpipe.files.file import File
from tfpipe.files.format import Entry, Format, damage, too_large
from tfpipe.files.lines import TOO_LONG, split_lines
from tfpipe.files.table.header import Header, named_header, settled_header, usual_width
from tfpipe.files.table.rows import Lines, Row, RowReader
from tfpipe.files.wanted import Wanted

SUFFIXES = (".csv", ".tsv")

_DELIMITERS = "\t,;|"
_LONGEST_HEADING = 100
SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 4 * 2**20


class NotATableError(BadRecordError):
    """Nothing shows that the text has columns."""


class _Trial(NamedTuple):
    """The start of a file, read with one delimiter."""

    reader: RowReader
    sample: list[Row]
    header: Header | None

    @property
    def regularity(self) -> float:
        """The share of rows that have the usual number of cells."""
        width = len(self.header.names) if self.header else usual_width(self.sample)
        rows = self.header.data if self.header else self.sample
        if width < 2 and not self.header:
            return 0
        return sum(len(row.cells) == width for row in rows) / len(rows) if rows else 1

    @property
    def merit(self) -> tuple[bool, float, int]:
        return self.header is not None, self.regularity, -sum(row.bare_quotes for row in self.sample)


def has_named_header(file: File, fields: Sequence[Field]) -> bool:
    header = _trials(file, Lines(split_lines(file.text(), has_cells=True)), fields)[0].header
    return header is not None and recognised(fields, header.names) == len(fields)


def _matches(file: File, head: bytes) -> bool:
    text = file.preview(head)
    if text.startswith(("{'", "version https://git-lfs")):
        return False
    return len(re.findall("[\0-\x08\x0e-\x1a]", text)) <= 2 + len(text) / 50  # Any text may be one.


def _scan(file: File, wanted: Wanted) -> Iterator[Entry]:
    lines = Lines(split_lines(file.text(), has_cells=True))
    trials = _trials(file, lines, wanted.texts)
    trial = trials[0]
    if trial.sample and trial.sample[0].cells == [TOO_LONG]:
        yield too_large(trial.sample[0].lines.stop, ends_file=True)
    elif trial.sample:
        if len(trial.sample[0].cells) > MAX_COLUMNS:
            raise BadRecordError(f"it has more columns than the limit of {MAX_COLUMNS:,}", "Leave some out")
        if trial.header is None:
            _check_delimiter(file, trials)
        header = settled_header(trial.header, trial.sample, wanted.texts, file.announce)
        yield from entries_under(_data_rows(file, trial.reader, header), header)
    if lines.fault:
        raise lines.fault


def _trials(file: File, lines: Lines, fields: Sequence[Field]) -> list[_Trial]:
    """The best first."""
    declared = re.match(r'"?sep=(.)"?[,;\t]*$', lines[0], re.IGNORECASE) if lines.has(0) else None
    trials = []
    for delimiter in declared[1] if declared else _DELIMITERS:
        reader, sample, size = RowReader(lines, delimiter), [], 0
        for row in reader.rows(1 if declared else 0):
            sample.append(row)
            if row.cells == [TOO_LONG]:  # Its end may be gigabytes away.
                break
            size += sum(map(len, row.cells)) + 16 * len(row.cells)
            if len(sample) == SAMPLE_ROWS or (size > _SAMPLE_CHARACTERS and len(sample) > 2):
                break
        lone = file.suffix in SUFFIXES and delimiter == ("\t" if file.suffix == ".tsv" else ",")
        trials.append(_Trial(reader, sample, named_header(sample, fields, lone)))
    return sorted(trials, key=lambda trial: trial.merit, reverse=True)


def _check_delimiter(file: File, trials: Sequence[_Trial]) -> None:
    """Without a header, only regular rows show a table. Prose has commas too, but seldom tabs."""
    best, *others = trials
    is_declared = file.suffix in SUFFIXES or not others
    if best.regularity < (0.5 if is_declared else 0.9) or (len(best.sample) < 2 and not is_declared):
        raise NotATableError("it has no header, and no regular columns", "Add a header line")
    if others and others[0].merit == best.merit and best.reader.delimiter != "\t":
        first, second = best.reader.delimiter, others[0].reader.delimiter
        raise BadRecordError(
            f"it has no header, and either {first!r} or {second!r} could part its columns",
            f"Add a header line, or a first line such as sep={second}",
        )


def _data_rows(file: File, reader: RowReader, header: Header) -> Iterator[Row]:
    """Most programs that write tabs quote nothing, so there a quote may be text even where it could quote."""
    lines, is_tabbed = reader.lines, reader.delimiter == "\t"

    def is_whole_lines(row: Row) -> bool:
        return is_tabbed and all(lines[index].count("\t") == len(header.names) - 1 for index in row.lines)

    has_line_breaks = not all(is_whole_lines(row) for row in header.data if len(row.lines) > 1)
    is_header_quoted = header.row is not None and '"' in lines[header.row.lines.start]
    has_bare_quotes = any(row.bare_quotes and not row.unclosed for row in header.data)
    if is_tabbed and has_bare_quotes and not has_line_breaks and not is_header_quoted:
        reader = RowReader(lines, "\t", quoted=False)
    uses_quotes = False
    for row in reader.rows(header.row.lines.stop if header.row else header.data[0].lines.start):
        if len(row.lines) > 1 and not has_line_breaks and is_whole_lines(row):
            file.announce("some lines could be one row in quotes, but are read as rows with bare quotes")
            yield from map(reader.unquoted, row.lines)
        else:
            # A quote that never closes is bare, if no row before was quoted and the last line is whole.
            is_cut = uses_quotes or not (file.ends_a_line or is_whole_lines(row))
            yield row._replace(unclosed=row.unclosed and (is_cut or row.cells == [TOO_LONG]))
        uses_quotes = uses_quotes or (not row.bare_quotes and '"' in lines[row.lines.start] and reader.quoted)
        lines.release(row.lines.stop)


def entries_under(rows: Iterator[Row], header: Header) -> Iterator[Entry]:
    names = [name or f"column {column}" for column, name in enumerate(header.names, 1)]
    needed = max(column for column, name in enumerate(header.names, 1) if name)
    widest = max(len(names), usual_width(header.data))  # Each row may end with a separator.
    heading = header.row.cells if header.row else []
    is_spaced = len(heading) > 1 and all(cell.startswith(" ") for cell in heading[1:])
    by_heading = {plain_name(cell): name for cell, name in zip(heading[::-1], names[::-1], strict=False)}
    for row in rows:
        number, cells = row.lines.start + 1, row.cells
        if cells == ["\x1a"]:  # DOS ends a file so.
            continue
        if cells == [TOO_LONG]:
            yield too_large(number, ends_file=row.unclosed)
            if row.unclosed:  # No line after it can be told from the text in its quotes.
                return
        elif row.unclosed:
            yield damage(number, "the file ends inside this row's quotes")
            return
        elif not needed <= len(cells) <= widest or any(map(str.strip, cells[len(names) :])):
            fix = "Put quotes around a text that holds the separator or a line break"
            problem = f"it has {counted(len(cells), 'field')}, not {len(names)}"
            yield Entry(number, problem=problem, fix=fix)
        elif len(cells) == len(names) == len(by_heading) > 1 and _is_heading(cells, by_heading):
            names = [by_heading[plain_name(cell)] for cell in cells]  # A joined file's, in any order or case.
        elif [cells[0].removeprefix("\ufeff"), *cells[1:]] != heading:
            cells = [cells[0], *(cell.removeprefix(" ") for cell in cells[1:])] if is_spaced else cells
            yield Entry(number, fields=dict(zip(names, cells, strict=False)))


def _is_heading(cells: Sequence[str], plain_names: Collection[str]) -> bool:
    return max(map(len, cells)) < _LONGEST_HEADING and set(map(plain_name, cells)) == set(plain_names)


TABLE = Format("csv", _matches, _scan)
