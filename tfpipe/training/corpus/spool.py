"""Records that wait on disk, so that they can be shuffled and split in bounded memory."""

import hashlib
import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tfpipe.core.errors import DataError
from tfpipe.core.storage import BUFFER_BYTES, atomic
from tfpipe.files.example import from_any_example
from tfpipe.files.fields import Texts, text_of
from tfpipe.files.tfrecord import frames, to_tfrecord

_INDEX = np.dtype([("file", "i4"), ("start", "i8"), ("hash", "u8")])


@dataclass(frozen=True)
class Spool:
    """Some of the records of some TFRecord files, in any order."""

    paths: Sequence[Path]
    index: npt.NDArray[Any]
    key: str  # The field by which copies are told.

    @classmethod
    def write(cls, path: Path, records: Iterable[Texts], key: str, seed: int | None) -> "Spool":
        sizes, hashes = array("i"), array("Q")
        with atomic(path, is_scratch=True) as draft, draft.open("wb", BUFFER_BYTES) as file:
            for record in records:
                sizes.append(file.write(to_tfrecord(record)))
                hashes.append(0 if seed is None else _hash(record[key], seed))
        index = np.zeros(len(sizes), _INDEX)
        index["start"], index["hash"] = np.cumsum(sizes, dtype=np.int64) - sizes, hashes
        return cls([path], index, key)

    @classmethod
    def load(cls, path: Path, key: str) -> "Spool":
        return cls([path], np.load(path.with_suffix(".npy")), key)

    @classmethod
    def join(cls, spools: Sequence["Spool"]) -> "Spool":
        """Joins spools that have one file each."""
        index = np.concatenate([spool.index for spool in spools])
        index["file"] = np.repeat(np.arange(len(spools)), [len(spool) for spool in spools])
        return cls([spool.paths[0] for spool in spools], index, spools[0].key)

    def save(self) -> None:
        """Leaves the index for another process to `load`."""
        with atomic(self.paths[0].with_suffix(".npy")) as draft:
            np.save(draft, self.index)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def hashes(self) -> npt.NDArray[np.uint64]:
        """The hash of each record's key."""
        return self.index["hash"]

    def select(self, which: npt.NDArray[np.integer | np.bool_] | slice) -> "Spool":
        return replace(self, index=self.index[which])

    def texts(self, name: str | None = None) -> Iterator[str]:
        """One field of each record, by default the key."""
        name = name or self.key
        return (text_of(from_any_example(payload)[0][name], name) for payload in self.payloads())

    def payloads(self) -> Iterator[bytes]:
        rows = (row.tolist() for row in self.index)
        for number, run in itertools.groupby(rows, itemgetter(0)):
            with self.paths[number].open("rb") as file:
                for _, start, _ in run:
                    if (frame := next(frames(file, file.seek(start)))).problem:
                        raise DataError(self.paths[number], frame.problem, "Check the disk.", byte=start)
                    yield frame.payload


def _hash(key: str, seed: int) -> int:
    """Copies that differ in case or spacing alone are the same."""
    text = key.lower().replace("\n", " ")
    # Most texts have no other whitespace, and then need not be split into words.
    parts = filter(None, map(str.strip, text.split("  "))) if text.isprintable() else text.split()
    plain = " ".join(parts).encode()
    return int.from_bytes(hashlib.blake2b(plain, digest_size=8, key=b"%d" % seed).digest(), "little")
