"""Megatron's indexed format: a `.bin` of bare tokens, and an `.idx` that says where its sequences lie."""

import glob
import os
import struct
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.storage import BUFFER_BYTES, PathLike, atomic, is_remote, local, reading
from tfpipe.files.file import File
from tfpipe.files.input import EXAMPLE_FORMATS, RecordFile
from tfpipe.files.paths import as_paths

_MAGIC = b"MMIDIDX\0\0"
_VERSION = 1
_HEADER = struct.Struct("<9sQBQQ")
_TYPES = dict(enumerate(map(np.dtype, ["u1", "i1", "<i2", "<i4", "<i8", "<f8", "<f4", "<u2"]), 1))
_CHECKED_AT_ONCE = 2**20
_COPY_AGAIN = "Copy both files again."


class Index(NamedTuple):
    dtype: np.dtype[Any]
    lengths: npt.NDArray[np.int32]  # [sequences], in tokens
    offsets: npt.NDArray[np.int64]  # [sequences], in bytes
    documents: npt.NDArray[np.int64]  # The sequence at which each starts, and then their number.


def pair(prefix: Path) -> tuple[Path, Path]:
    return Path(f"{prefix}.idx"), Path(f"{prefix}.bin")


def prefixes_in(given: Any) -> list[Path]:
    """The indexed datasets that some paths name: by prefix, by either file, by a glob or by their folder."""
    patterns = as_paths(given)
    found = [[] if is_remote(pattern) else _prefixes(local(pattern)) for pattern in patterns]
    if any(found) and not all(found):
        stray = patterns[found.index([])]
        raise DataError(stray, "it is no indexed dataset, as the other paths are", "Check the path.")
    return sorted({prefix for prefixes in found for prefix in prefixes})


def _prefixes(path: Path) -> list[Path]:
    if not os.path.isfile(path) and any(map(os.path.isfile, pair(path))) and not _is_classic(pair(path)[1]):
        return [path] if not path.is_dir() or pair(path)[0].is_file() else []
    is_named = os.path.isfile(path)
    files = [path] if is_named else path.glob("*") if os.path.isdir(path) else map(Path, glob.glob(str(path)))
    candidates = {file.with_suffix("") for file in files if file.suffix in (".idx", ".bin")}
    if path.suffix in (".idx", ".bin"):
        candidates.add(path.with_suffix(""))
    return [
        prefix
        for prefix in candidates
        if os.path.isfile(pair(prefix)[0])
        and (is_named or os.path.isfile(pair(prefix)[1]) or File(pair(prefix)[0]).head().startswith(_MAGIC))
        and not _is_classic(pair(prefix)[1])
    ]


def _is_classic(path: Path) -> bool:
    """Other tools keep an `.idx` beside a file of Examples."""
    index = path.with_suffix(".idx")
    if not path.is_file() or (index.is_file() and File(index).head().startswith(_MAGIC)):
        return False
    return RecordFile(File(path)).format in EXAMPLE_FORMATS


def read_index(prefix: Path) -> Index:
    """Mapped, and checked against the `.bin`."""
    path, tokens = pair(prefix)
    for half in (path, tokens):
        if not half.is_file():
            fix = "An indexed dataset is a .bin and an .idx with one prefix. Check the path, and copy both."
            raise DataError(half, "there is no such file", fix)
    with reading(path), path.open("rb") as file:
        header, size = file.read(_HEADER.size), path.stat().st_size
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        cause = f"its magic number or header is not that of Megatron's index: it starts {header[:9]!r}"
        raise DataError(path, cause, "Write it again with `tfpipe prepare --task lm`, or with Megatron.")
    _, version, code, sequences, edges = _HEADER.unpack(header)
    if version != _VERSION:
        raise DataError(path, f"it has version {version}, and only {_VERSION} is known", _COPY_AGAIN)
    if code not in _TYPES:
        raise DataError(path, f"its token type, {code}, is unknown", _COPY_AGAIN)
    expected = _HEADER.size + 12 * sequences + 8 * edges
    if size not in (expected, expected + sequences):  # A multimodal one has a byte more for each.
        raise DataError(path, f"it has {size:,} bytes, but its header promises {expected:,}", _COPY_AGAIN)
    if size > expected and np.memmap(path, mode="r")[expected:].any():
        raise DataError(
            path, "it is multimodal, so not all its sequences are text", "Give one of text alone."
        )
    if not sequences:
        raise DataError(path, "it has no sequences", "Check that it was written in full.")
    parts = np.split(
        np.asarray(np.memmap(path, mode="r"))[_HEADER.size : expected], [4 * sequences, 12 * sequences]
    )
    index = Index(_TYPES[code], parts[0].view("<i4"), parts[1].view("<i8"), parts[2].view("<i8"))
    _check(index, path, tokens)
    return index


def _check(index: Index, path: Path, tokens: Path) -> None:
    size, end = tokens.stat().st_size, 0
    for first in range(0, len(index.lengths), _CHECKED_AT_ONCE):
        lengths, offsets = (values[first : first + _CHECKED_AT_ONCE] for values in index[1:3])
        room = size - lengths.astype(np.int64) * index.dtype.itemsize
        for at in np.flatnonzero((lengths < 0) | (offsets < 0) | (offsets > room))[:1].tolist():
            place = f"sequence {first + at + 1:,} has {lengths[at]:,} tokens at offset {offsets[at]:,}"
            if min(lengths[at], offsets[at]) < 0:
                raise DataError(path, f"{place}, which is out of range", _COPY_AGAIN)
            cause = f"it is shorter than {path.name} says, or that is corrupt"
            raise DataError(tokens, f"{cause}: {place}, out of range of {size:,} bytes", _COPY_AGAIN)
        end = max(end, int((offsets + size - room).max()))
    if end != size:
        cause = f"it has {size:,} bytes, but {path.name} says {end:,}, so they were not written together"
        raise DataError(tokens, cause, "Copy both files again, or write them anew.")
    edges = index.documents
    if len(edges) and (edges[0] < 0 or edges[-1] > len(index.lengths) or (edges[1:] < edges[:-1]).any()):
        raise DataError(path, "its document boundaries are out of order or out of range", _COPY_AGAIN)


def write_indexed(
    documents: Iterable[Any], prefix: PathLike, *, dtype: npt.DTypeLike = "int32", force: bool = False
) -> list[Path]:
    """Writes token ids in Megatron's indexed format.

    Example:
        ```python
        tfpipe.write_indexed([[5, 6, 0], [[7, 8], [9, 0]]], "data/text", dtype="uint16")
        ```

    Args:
        documents: Each is a sequence of ids, or a list of such sequences. No end token is added.
        prefix: The files' path, without their suffixes.
        dtype: Megatron takes "uint16" for a vocabulary of under 65,500, and otherwise "int32".
        force: Replaces files that exist.

    Returns:
        The paths of the `.idx` and the `.bin`.

    Raises:
        ConfigError: If a file exists and `force` is off, or an id does not fit `dtype`.
    """
    codes = {kind: code for code, kind in _TYPES.items()}
    if (kind := np.dtype(dtype)) not in codes:
        raise ConfigError(f"dtype must be one of {', '.join(kind.name for kind in codes)}, not {dtype!r}.")
    files = pair(local(prefix))
    if not force and (existing := next(filter(Path.exists, files), None)):
        raise ConfigError(f"{existing} exists.\nGive another prefix, or pass force=True to replace it.")
    lengths, edges = array("i"), array("q", [0])
    with atomic(files[0]) as index, atomic(files[1]) as tokens, tokens.open("wb", BUFFER_BYTES) as out:
        for number, document in enumerate(documents, 1):
            ids = document["tokens"] if isinstance(document, Mapping) else document
            for sequence in map(np.asarray, ids if len(ids) and np.ndim(ids[0]) else [ids]):
                are_numbers = sequence.ndim == 1 and sequence.dtype.kind in "iuf"
                if not are_numbers or ((stored := sequence.astype(kind)) != sequence).any():
                    raise ConfigError(f"Document {number:,} is not a sequence of ids that fit {kind.name}.")
                out.write(stored.tobytes())
                lengths.append(len(sequence))
            edges.append(len(lengths))
        offsets = (np.cumsum(lengths, dtype="<i8") - lengths) * kind.itemsize
        with index.open("wb") as file:
            file.write(_HEADER.pack(_MAGIC, _VERSION, codes[kind], len(lengths), len(edges)))
            file.writelines(
                part.tobytes() for part in (np.asarray(lengths, "<i4"), offsets, np.asarray(edges, "<i8"))
            )
    return list(files)
