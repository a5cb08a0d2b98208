"""Records that wait on disk, so that they can be shuffled and split in bounded memory."""

import hashlib
import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tfpipe.fields import Texts
from tfpipe.formats.example import Schema
from tfpipe.formats.kept import Kinds
from tfpipe.formats.tfrecord import PAYLOAD, to_tfrecord
from tfpipe.storage import atomic

_INDEX = np.dtype([("file", "i4"), ("size", "i4"), ("start", "i8"), ("hash", "u8")])


@dataclass(frozen=True)
class Spool:
    """Some of the records of some TFRecord files, in any order."""

    paths: Sequence[Path]
    index: npt.NDArray[Any]

    @classmethod
    def write(cls, path: Path, records: Iterable[Texts], seed: int) -> "Spool":
        sizes, hashes = array("i"), array("Q")
        with atomic(path, is_scratch=True) as draft, draft.open("wb") as file:
            for record in records:
                sizes.append(file.write(to_tfrecord(record)))
                hashes.append(_article_hash(record["article"], seed))
        index = np.zeros(len(sizes), _INDEX)
        index["size"], index["start"], index["hash"] = sizes, np.cumsum(sizes, dtype=np.int64) - sizes, hashes
        return cls([path], index)

    @classmethod
    def load(cls, path: Path) -> "Spool":
        return cls([path], np.load(path.with_suffix(".npy")))

    @classmethod
    def join(cls, spools: Sequence["Spool"]) -> "Spool":
        """Joins spools that have one file each."""
        index = np.concatenate([spool.index for spool in spools])
        index["file"] = np.repeat(np.arange(len(spools)), [len(spool) for spool in spools])
        return cls([spool.paths[0] for spool in spools], index)

    def save(self) -> None:
        """Leaves the index for another process to `load`."""
        with atomic(self.paths[0].with_suffix(".npy")) as draft:
            np.save(draft, self.index)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def hashes(self) -> npt.NDArray[np.uint64]:
        """The hash of each record's article."""
        return self.index["hash"]

    def select(self, which: npt.NDArray[np.integer | np.bool_] | slice) -> "Spool":
        return Spool(self.paths, self.index[which])

    def __iter__(self) -> Iterator[Texts]:
        """Their texts."""
        return self.records({})

    def records(self, kept: Kinds) -> Iterator[Texts]:
        schema = Schema.own(kept)
        return (schema.record(record[PAYLOAD]) for record in self.framed_records())

    def framed_records(self) -> Iterator[bytes]:
        rows = (row.tolist() for row in self.index)
        for number, run in itertools.groupby(rows, itemgetter(0)):
            with self.paths[number].open("rb", buffering=0) as file:
                for _, size, start, _ in run:
                    file.seek(start)
                    yield file.read(size)


def _article_hash(article: str, seed: int) -> int:
    """Copies that differ in case or spacing alone are the same article."""
    text = article.lower().replace("\n", " ")
    # Most texts have no other whitespace, and then need not be split into words.
    parts = filter(None, map(str.strip, text.split("  "))) if text.isprintable() else text.split()
    plain = " ".join(parts).encode()
    return int.from_bytes(hashlib.blake2b(plain, digest_size=8, key=b"%d" % seed).digest(), "little")
