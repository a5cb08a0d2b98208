"""CNN/Daily Mail's `.story`: one text in a file, and then `@highlight` before each summary sentence."""

import re
from collections.abc import Iterator

from tfpipe.core.limits import MAX_RECORD_BYTES
from tfpipe.files.file import File
from tfpipe.files.format import Entry, Format, too_large
from tfpipe.files.lines import TOO_LONG, split_lines
from tfpipe.files.table import table
from tfpipe.files.wanted import Wanted

_MARK = "@highlight"


def _matches(file: File, head: bytes) -> bool:
    has_mark = re.search(rf"[\r\n]{_MARK}\s*[\r\n]", file.preview(head)) is not None
    return file.suffix == ".story" or (has_mark and file.suffix not in table.SUFFIXES)


def _scan(file: File, wanted: Wanted) -> Iterator[Entry]:
    blocks: list[list[str]] = [[]]
    size = 0
    for line in map(str.strip, split_lines(file.text())):
        if line == TOO_LONG or (size := size + len(line) + 100) > MAX_RECORD_BYTES:
            yield too_large(None)
            return
        if line == _MARK:
            blocks.append([])
        elif line:
            blocks[-1].append(line)
    body, *highlights = blocks
    summary = "\n".join(" ".join(lines) for lines in highlights if lines)
    yield Entry(None, fields={"article": "\n".join(body), "highlights": summary})


STORY = Format("story", _matches, _scan, held_whole="it is a story, with a file for each record")
