"""`manifest.json`: what a prepared folder holds."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tfpipe.core.errors import DataError
from tfpipe.core.storage import BUFFER_BYTES, atomic, checksum, read_versioned, reading, write_versioned
from tfpipe.files.kept import Kinds

MANIFEST = "manifest.json"
PREPARE_AGAIN = "Copy the folder again, or run `tfpipe prepare` again."

SPLITS = ("train", "val", "test")
_FORMAT_VERSION = 5
_TAIL_BYTES = 4096
PREPARE_FIRST = "Give the folder that `tfpipe prepare --train FILE --out FOLDER` wrote."


@dataclass(frozen=True)
class Stored:
    """A file of the folder."""

    file: str
    bytes: int
    sha256: str
    tail_sha256: str | None = None  # Of its last 4,096 bytes. Version 4 added it.

    @classmethod
    def of(cls, path: Path) -> "Stored":
        return cls(path.name, path.stat().st_size, checksum(path), _tail_checksum(path))

    def require(self, folder: Path, thorough: bool = True) -> None:
        if fault := self.fault(folder, thorough):
            raise fault

    def fault(self, folder: Path, thorough: bool = True) -> DataError | None:
        """Unless `thorough`, it reads only the file's end."""
        path = folder / self.file
        if not path.is_file():
            return DataError(path, "the manifest lists it, but it is missing", PREPARE_AGAIN)
        if (size := path.stat().st_size) != self.bytes:
            return DataError(
                path, f"it has {size:,} bytes, but the manifest says {self.bytes:,}", PREPARE_AGAIN
            )
        expected, find = (self.sha256, checksum) if thorough else (self.tail_sha256, _tail_checksum)
        if expected is not None and find(path) != expected:
            return DataError(path, "its checksum is not that in the manifest", PREPARE_AGAIN)
        return None


@dataclass(frozen=True)
class Split:
    records: int
    skipped: int  # Bad or empty records of the input.
    duplicates: dict[str, int]  # How many of its records each earlier split has too.
    shards: list[Stored]
    # Summaries have the rest, from version 4. Earlier ones list ids in a form that is not read.
    ids: list[Stored] = field(default_factory=list)  # The flat store, and the records' sizes.
    fingerprint: str | None = None

    def __post_init__(self) -> None:
        if self.fingerprint and [4 * self.records] != [sizes.bytes for sizes in self.ids[1:]]:
            raise ValueError("a split's number of records is not that of its files")


@dataclass(frozen=True)
class Manifest:
    tokenizer: str
    vocab_size: int
    vocab_files: list[Stored]
    splits: dict[str, Split]
    task: str = "summarize"  # Or "lm", or "qa". Version 1 has only the first.
    eod_id: int | None = None
    kept: Kinds = field(default_factory=dict)  # The shards' other features. Version 3 added it and the next.
    weight_field: str | None = None  # What `sample_weight`, among them, was read from.
    left_out: int = 0  # Training records that another split has too. Version 5 added it and the next.
    capital_marks: bool = True  # Whether the stored ids take <S> for a sentence mark, and not for a word.

    def save(self, folder: Path) -> None:
        write_versioned(folder / MANIFEST, _FORMAT_VERSION, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        return read_versioned(folder / MANIFEST, _FORMAT_VERSION, cls, PREPARE_AGAIN, capital_marks=False)


def write_stored(path: Path, content: Iterable[bytes]) -> Stored:
    with atomic(path) as draft, draft.open("wb", BUFFER_BYTES) as file:  # A job may run twice at once.
        file.writelines(content)
    return Stored.of(path)


def _tail_checksum(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        return hashlib.sha256(file.read()).hexdigest()
