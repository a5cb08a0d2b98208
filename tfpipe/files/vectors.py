"""Word vectors, from GloVe's and word2vec's text files."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import numpy.typing as npt

from tfpipe.core.errors import DataError
from tfpipe.core.progress import Progress
from tfpipe.files.file import BrokenFileError, File
from tfpipe.files.lines import split_lines

Vectors = dict[str, npt.NDArray[np.float32]]

_FIX = "Give a text file with a word and its numbers on each line."


def read_vectors(path: Path, words: Collection[str]) -> Vectors:
    """Those of `words` that the file has. A word that it lacks may borrow from its first cased form."""
    file, width, promised, count, number = File(path), 0, None, 0, 0
    exact: Vectors = {}
    borrowed: Vectors = {}
    try:
        with Progress(f"Reading {path}", file.size) as progress:
            for number, line in enumerate(split_lines(file.text(strays=2)), 1):
                if not (parts := line.encode(errors="replace").split()):  # Words may hold U+00A0.
                    continue
                if not width and len(parts) == 2 and all(map(bytes.isdigit, parts)):
                    promised, width = map(int, parts)
                    continue
                width, count = width or _numbers_at_end(parts), count + 1
                if not _has_width(parts, width):
                    found = _numbers_at_end(parts)
                    cause = f"it has {found} numbers, not {width}" if width else "it has no numbers"
                    raise DataError(path, cause, _FIX, number)
                word = b" ".join(parts[:-width]).decode()
                for key, vectors in ((word, exact), (word.lower(), borrowed)):
                    if key in words and key not in vectors:
                        vectors[key] = _vector(parts[-width:], path, number)
                progress.update(file.bytes_read)
    except BrokenFileError as error:
        raise DataError(path, str(error), "Copy the file again.", number + 1) from None
    if promised not in (None, count):
        raise DataError(
            path, f"its header promises {promised:,} words, but it has {count:,}", "Copy the file again."
        )
    if not borrowed and not exact:
        raise DataError(path, "it has no word of the vocabulary", _FIX)
    return borrowed | exact


def _has_width(parts: list[bytes], width: int) -> bool:
    """A word may hold spaces, and even end in a whole number, as "windows 7" does."""
    if not 0 < width < len(parts) or not _is_number(parts[-width]):
        return False
    last = parts[-width - 1]
    return (
        len(parts) == width + 1
        or not _is_number(last)
        or (last.isdigit() and b"." in b"".join(parts[-width:]))
    )


def _numbers_at_end(parts: list[bytes]) -> int:
    return next((count for count, part in enumerate(parts[:0:-1]) if not _is_number(part)), len(parts) - 1)


def _is_number(part: bytes) -> bool:
    try:
        return bool(np.isfinite(float(part)))
    except ValueError:
        return False


def _vector(parts: list[bytes], path: Path, number: int) -> npt.NDArray[np.float32]:
    if not all(map(_is_number, parts)):
        raise DataError(path, "one of its values is not a finite number", _FIX, number)
    return np.array(list(map(float, parts)), np.float32)
