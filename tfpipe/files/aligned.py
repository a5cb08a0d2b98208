"""Two text files, in which line n of one is summarised by line n of the other.

The word in which their names differ is their field: train.source and train.target, or src-val.txt and
tgt-val.txt. A field may also be given as a whole file name.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfpipe.core.errors import DataError, Unit
from tfpipe.core.limits import over_the_limit
from tfpipe.files.fields import Field
from tfpipe.files.file import BrokenFileError, File
from tfpipe.files.format import Entry
from tfpipe.files.input import Input
from tfpipe.files.lines import TOO_LONG, split_lines
from tfpipe.files.paths import files_beside
from tfpipe.files.wanted import FieldNames, Wanted

_OTHER_FORMATS = re.compile(r"(?i)\.(arrow|bin|csv|jsonl?|parquet|story|tfrecords?|tsv|xlsx)")


def names_a_format(path: Path) -> bool:
    return any(map(_OTHER_FORMATS.fullmatch, path.suffixes[-2:]))


def find_partner(path: Path, listed: Sequence[Path], fields: Sequence[Field]) -> Path | None:
    """The file with the targets, if `path` has the sources. It is among `listed`, or else beside `path`."""
    if len(fields) != 2 or names_a_format(path):
        return None
    source, target = fields
    if source.name and target.name and _is_called(path, source.name):
        beside = filter(Path.is_file, [path.parent / target.name, Path(target.name)])
        return next(
            itertools.chain((other for other in listed if _is_called(other, target.name)), beside), None
        )
    words = re.split(r"([._-])", path.name)
    for at in (at for at, word in enumerate(words) if source.candidates([word])):
        before, after = "".join(words[:at]), "".join(words[at + 1 :])
        pattern = re.compile(rf"{re.escape(before)}([^._-]+){re.escape(after)}(?:\.tagged)?")
        for others in (listed, files_beside(path)):
            near = (other for other in others if other.parent == path.parent and other != path)
            by_field = {match[1]: other for other in near if (match := pattern.fullmatch(other.name))}
            if len(found := target.candidates(by_field)) == 1:
                return by_field[found[0]]
    return None


def _is_called(path: Path, name: str) -> bool:
    return name == path.name or Path(name).resolve() == path.resolve()


class AlignedFiles(Input):
    def __init__(self, sources: File, targets: File) -> None:
        super().__init__(sources.name, [sources, targets])

    @property
    def unit(self) -> Unit:
        return "line"

    @property
    def kind(self) -> str:
        return f"aligned {self.files[0].encoding}"

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        if further := wanted.texts[-1].further:
            cause = f"a pair of files has one reference a line, so {further[0]!r} cannot be read too"
            raise DataError(self.name, cause, "Join the files as the columns of a table.")
        self._check_alignment()
        self.names = {field.key: field.key for field in wanted.texts}
        lines = itertools.zip_longest(*(split_lines(file.text()) for file in self.files), fillvalue="")
        for number, pair in enumerate(lines, 1):
            faults = (_fault(number, line, file) for line, file in zip(pair, self.files, strict=True))
            if any(map(str.strip, pair)):
                yield next(
                    filter(None, faults), Entry(number, fields=dict(zip(self.names, pair, strict=True)))
                )

    def sample(self, wanted: Wanted) -> FieldNames:
        return []  # The files' names have chosen.

    def _check_alignment(self) -> None:
        """After a lost line every pair is wrong, and nothing shows where. So it cannot be skipped."""
        (sources, last_source), (targets, last_target) = map(_count_lines, self.files)
        if last_source > targets or last_target > sources:
            cause = f"it has {sources:,} lines, but {self.files[1].name} has {targets:,}"
            raise DataError(
                self.name, cause, "Make them match line for line, with no line break inside a text."
            )


def _count_lines(file: File) -> tuple[int, int]:
    """All lines, and those up to the last that is not blank."""
    count = last_filled = 0
    try:
        for count, line in enumerate(split_lines(file.text()), 1):
            if line == TOO_LONG:
                raise BrokenFileError(over_the_limit())
            last_filled = count if line.strip() else last_filled
    except BrokenFileError as error:
        raise DataError(file.name, str(error), "Copy the file again.", max(count, 1)) from None
    return count, last_filled


def _fault(number: int, line: str, file: File) -> Entry | None:
    try:
        line.encode()
    except UnicodeError:
        fix = "Save the text as UTF-8, name its encoding with --encoding"
        return Entry(number, problem="it is not valid UTF-8", fix=fix, path=file.name)
    return None
