"""`manifest.json`: what a prepared folder holds."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tfpipe.storage import read_versioned, write_versioned

MANIFEST = "manifest.json"
PREPARE_AGAIN = "Copy the folder again, or run `tfpipe prepare` again."

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Shard:
    file: str
    records: int
    bytes: int


@dataclass(frozen=True)
class Split:
    shards: list[Shard]
    skipped: int  # Bad or empty records of the input.

    @property
    def records(self) -> int:
        return sum(shard.records for shard in self.shards)


@dataclass(frozen=True)
class Manifest:
    tokenizer: str
    vocab_size: int
    splits: dict[str, Split]

    def save(self, folder: Path) -> None:
        write_versioned(folder / MANIFEST, _FORMAT_VERSION, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        def parse(stored: dict[str, Any]) -> Manifest:
            splits = {
                name: Split([Shard(**shard) for shard in split["shards"]], split["skipped"])
                for name, split in stored["splits"].items()
            }
            return cls(stored["tokenizer"], stored["vocab_size"], splits)

        return read_versioned(folder / MANIFEST, _FORMAT_VERSION, parse, PREPARE_AGAIN)
