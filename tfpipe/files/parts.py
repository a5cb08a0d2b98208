"""A stretch of a file's bytes as an input, for streams. It has the records that start in it."""

from collections.abc import Iterator
from functools import cache

from tfpipe.core.errors import DataError, Unit, unless_unreadable
from tfpipe.files.aligned import AlignedFiles
from tfpipe.files.columnar import ARROW, PARQUET, batch_bytes, group_bytes
from tfpipe.files.file import File
from tfpipe.files.format import Entry, Format, Span
from tfpipe.files.input import Input, RecordFile
from tfpipe.files.lines import line_starts
from tfpipe.files.wanted import Wanted

_COUNTED_AT_ONCE = 2**23
_MOST_HOLLOW_BYTES = 2**16
_ROWS_IN_A_PAGE = 1024  # pyarrow ends a page only between so many, however long they are.


class NotStreamedError(DataError):
    """The input can only be read whole."""


def require_streamable(input: Input) -> None:
    if isinstance(input, AlignedFiles):
        what = "it is one of two line-aligned files"
    elif isinstance(input, RecordFile) and input.format and input.format.held_whole:
        what = input.format.held_whole
    else:
        return
    fix = "Give it to tfpipe.read or `tfpipe prepare`, or save it as JSON Lines or Parquet."
    raise NotStreamedError(input.name, f"{what}, which cannot be streamed", fix)


def is_hollow(file: File, format: Format | None, wanted: Wanted) -> bool:
    """Whether it has a header at most, as writers leave for an empty partition."""
    with unless_unreadable():
        return file.size < _MOST_HOLLOW_BYTES and not any(RecordFile(file, format).entries(wanted))
    return False


def can_be_cut(input: RecordFile) -> bool:
    if not (input.format and input.format.scan_span) or input.file.is_packed:
        return False
    return input.format is PARQUET or input.file.has_plain_lines


def least_span(input: RecordFile) -> int:
    """The bytes that are read together in any case. 0 is for a file that is read from its start."""
    if not can_be_cut(input):
        return 0
    return group_bytes(input.file) if input.format is PARQUET else 1


def held_bytes(input: RecordFile, record_bytes: int) -> int:
    """What a file of columns takes in memory while it is open. Other formats take little."""
    if input.format is PARQUET:  # A page as it is stored, unpacked, and as a dictionary.
        return 3 * min(_ROWS_IN_A_PAGE * record_bytes, 2 * group_bytes(input.file))
    return batch_bytes(input.file) if input.format is ARROW else 0


class Part(Input):
    """Of a file that cannot be cut, the first part has all the records.

    Args:
        numbered_bytes: A line's number takes reading the file up to it. Further in, its byte names it.
    """

    def __init__(self, whole: RecordFile, span: Span, numbered_bytes: int) -> None:
        super().__init__(whole.name, whole.files)
        self._whole, self._span, self._numbered_bytes = whole, span, numbered_bytes
        self._is_cut = span != (0, whole.file.size) and can_be_cut(whole)
        self._starts = cache(lambda: line_starts(whole.file, span))
        self._lines_before = cache(self._count_lines_before)

    @property
    def unit(self) -> Unit:
        return self._whole.unit

    @property
    def kind(self) -> str:
        return self._whole.kind

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        if not self._is_cut and self._span.start:
            return iter(())
        return self._whole.entries(wanted, self._span if self._is_cut else None)

    def place(self, entry: Entry) -> tuple[int | None, int | None]:
        if self.unit != "line" or not self._is_cut or entry.number is None:
            return super().place(entry)
        if self._span.start > self._numbered_bytes:
            return None, self._starts()[entry.number - 1]
        return self._lines_before() + entry.number, None

    def _count_lines_before(self) -> int:
        end = self._starts()[0]
        blocks = ((at, min(at + _COUNTED_AT_ONCE, end)) for at in range(0, end, _COUNTED_AT_ONCE))
        return sum(self._whole.file.stretch(*block).count(b"\n") for block in blocks)
