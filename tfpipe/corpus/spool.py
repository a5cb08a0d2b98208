"""Records that wait on disk, so that they can be shuffled and split in bounded memory."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from tfpipe.sources.fields import Texts
from tfpipe.sources.tfrecord import to_tfrecord


@dataclass(frozen=True)
class Spool:
    """Some of the records of one TFRecord file, in any order."""

    path: Path
    starts: npt.NDArray[np.int64]
    sizes: npt.NDArray[np.int32]
    hashes: npt.NDArray[np.uint64]  # Of each article.

    @classmethod
    def write(cls, path: Path, records: Iterable[Texts], seed: int) -> "Spool":
        sizes, hashes = array("i"), array("Q")
        with path.open("wb") as file:
            for record in records:
                sizes.append(file.write(to_tfrecord(record)))
                hashes.append(article_hash(record["article"], seed))
        return cls(path, np.cumsum(sizes, dtype=np.int64) - sizes, np.asarray(sizes), np.asarray(hashes))

    def __len__(self) -> int:
        return len(self.sizes)

    def select(self, which: npt.NDArray[np.integer | np.bool_] | slice) -> "Spool":
        return Spool(self.path, self.starts[which], self.sizes[which], self.hashes[which])

    def framed_records(self) -> Iterator[bytes]:
        with self.path.open("rb", buffering=0) as file:
            for start, size in zip(self.starts, self.sizes, strict=True):
                file.seek(start)
                yield file.read(size)


def article_hash(article: str, seed: int) -> int:
    """Copies that differ in case or spacing alone are the same article."""
    plain = " ".join(article.lower().split()).encode()
    return int.from_bytes(hashlib.blake2b(plain, digest_size=8, key=b"%d" % seed).digest(), "little")
