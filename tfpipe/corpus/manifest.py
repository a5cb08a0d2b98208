"""`manifest.json`: what a prepared folder holds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tfpipe.errors import DataError
from tfpipe.formats.kept import Kind, Kinds
from tfpipe.storage import checksum, read_versioned, write_versioned

MANIFEST = "manifest.json"
PREPARE_AGAIN = "Copy the folder again, or run `tfpipe prepare` again."

_FORMAT_VERSION = 3


@dataclass(frozen=True)
class Stored:
    """A file of the folder."""

    file: str
    bytes: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Stored":
        return cls(path.name, path.stat().st_size, checksum(path))

    def fault(self, folder: Path, thorough: bool = True) -> DataError | None:
        """A shard that was cut between two records is a valid TFRecord file; only this tells."""
        path = folder / self.file
        if not path.is_file():
            return DataError(path, "the manifest lists it, but it is missing", PREPARE_AGAIN)
        if (size := path.stat().st_size) != self.bytes:
            return DataError(
                path, f"it has {size:,} bytes, but the manifest says {self.bytes:,}", PREPARE_AGAIN
            )
        if thorough and checksum(path) != self.sha256:
            return DataError(path, "its checksum is not that in the manifest", PREPARE_AGAIN)
        return None


@dataclass(frozen=True)
class Split:
    records: int
    skipped: int  # Bad or empty records of the input.
    duplicates: dict[str, int]  # How many of its articles each earlier split has too.
    shards: list[Stored]
    ids: list[Stored]  # For each shard, the same records as ids.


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

    def save(self, folder: Path) -> None:
        write_versioned(folder / MANIFEST, _FORMAT_VERSION, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        def files(listed: list[dict[str, Any]]) -> list[Stored]:
            return [Stored(**file) for file in listed]

        def parse(stored: dict[str, Any]) -> Manifest:
            splits = {
                name: Split(**split | {kind: files(split[kind]) for kind in ("shards", "ids")})
                for name, split in stored["splits"].items()
            }
            later: dict[str, Any] = {
                name: stored[name] for name in ("task", "eod_id", "weight_field") if name in stored
            }
            later["kept"] = {name: Kind(*kind) for name, kind in stored.get("kept", {}).items()}
            return cls(
                stored["tokenizer"], stored["vocab_size"], files(stored["vocab_files"]), splits, **later
            )

        return read_versioned(folder / MANIFEST, _FORMAT_VERSION, parse, PREPARE_AGAIN)


def list_skipped(folder: Path, errors: Sequence[DataError]) -> None:
    if errors:
        listing = "".join(f"{error.summary}\n" for error in errors)
        (folder / "skipped.txt").write_text(listing, "utf-8", "backslashreplace")
