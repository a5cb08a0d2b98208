"""What `prepare` does for every task: it reads, holds splits apart, and writes a whole folder or none."""

import itertools
import tempfile
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from tfpipe.core.errors import ConfigError, DataError, DataWarning
from tfpipe.core.storage import atomic_folder
from tfpipe.files.scan import Scan, report_unusable
from tfpipe.training.corpus.manifest import SPLITS, Manifest, Split
from tfpipe.training.corpus.options import PrepareOptions, Splits
from tfpipe.training.corpus.spool import Spool


class Spooled(NamedTuple):
    """A split as it was read."""

    spool: Spool
    skipped: int
    errors: Sequence[DataError]

    @classmethod
    def of_scan(cls, spool: Spool, scan: Scan, fault: str) -> "Spooled":
        """`spool` lacks those good records of a finished `scan` that have the `fault`."""
        report_unusable(scan.name, fault, scan.found - len(spool), scan.found)
        return cls(spool, scan.faults.count + scan.found - len(spool), scan.faults.errors)


class Preparation(ABC):
    """A subclass opens its input, says in `spool` what a record is, and in `write` how it is stored.

    Attributes:
        noun: What messages call its records.
        scratch: A folder for whatever is not part of the result.
        hash_seed: For `Spool.write`. It is None if there is one split, and so nothing to hold apart.
    """

    noun: ClassVar[str]
    scratch: Path

    def __init__(self, splits: Splits, options: PrepareOptions, files: Iterable[Path]) -> None:
        self._splits, self.options, self._files = splits, options, list(files)
        self.hash_seed = options.seed if len(splits) > 1 or options.shares else None

    @abstractmethod
    def spool(self, split: str, path: Path) -> Spooled:
        """Writes the usable records of a split at `path`."""

    @abstractmethod
    def write(self, spools: Mapping[str, Spool], splits: Mapping[str, Split], draft: Path) -> Manifest:
        """Writes the files into `draft`. The `splits` have their counts, and are to be given their files."""

    def run(self, out: Path) -> Manifest:
        self.options.check(self._splits, out, self._files)
        with (
            atomic_folder(out, self.options.force) as draft,
            tempfile.TemporaryDirectory(dir=draft) as scratch,
        ):
            self.scratch = Path(scratch)
            read = {name: self.spool(name, self.scratch / name) for name in self._splits}
            spools, left_out = _held_apart({name: each.spool for name, each in read.items()}, self.options)
            leaks = _find_leaks(spools, self.noun)
            splits = {
                name: Split(len(spool), read[name].skipped if name in read else 0, leaks[name], [])
                for name, spool in spools.items()
            }
            manifest = replace(self.write(spools, splits, draft), left_out=left_out)
            if listing := "".join(f"{error.summary}\n" for each in read.values() for error in each.errors):
                (draft / "skipped.txt").write_text(listing, "utf-8", "backslashreplace")
            manifest.save(draft)
        return manifest


def _held_apart(given: Mapping[str, Spool], options: PrepareOptions) -> tuple[dict[str, Spool], int]:
    """Returns all the splits, and how many records `train` has lost for being in another too."""
    splits = _with_shares(given, options.shares)
    train, held = splits["train"], [spool.hashes for name, spool in splits.items() if name != "train"]
    if options.keep_duplicates or not held:
        return splits, 0
    own = train.select(~np.isin(train.hashes, np.concatenate(held), kind="sort"))
    if not len(own):
        raise ConfigError(
            "Every training record is also in --val or --test.\nGive other files, or pass --keep-duplicates."
        )
    return splits | {"train": own}, len(train) - len(own)


def _with_shares(given: Mapping[str, Spool], shares: Mapping[str, float]) -> dict[str, Spool]:
    """Holds records out of `train` by each one's hash, so that its copies stay together."""
    records, splits = given["train"], dict(given)
    total = len(records)
    for name, share in shares.items():
        wanted = min(max(1, round(share * total)), len(records))
        is_held = records.hashes <= np.partition(records.hashes, wanted - 1)[wanted - 1]
        splits[name], records = records.select(is_held), records.select(~is_held)
        if not len(records):
            raise ConfigError(
                f"Of {total:,} records, --{name}-share leaves none to train on.\nGive more data."
            )
    splits["train"] = records
    return {name: splits[name] for name in SPLITS if name in splits}


def _find_leaks(splits: Mapping[str, Spool], noun: str) -> dict[str, dict[str, int]]:
    """For each split, how many of its records are also in each earlier one. It warns of them."""
    leaks: dict[str, dict[str, int]] = {name: {} for name in splits}
    for earlier, later in itertools.combinations(splits, 2):
        shared = splits[later].select(np.isin(splits[later].hashes, splits[earlier].hashes, kind="sort"))
        if len(shared):
            leaks[later][earlier] = len(shared)
            start = next(shared.texts())[:60]
            warnings.warn(
                f"{len(shared):,} of the {len(splits[later]):,} {later} {noun} are duplicates of {earlier} "
                f"{noun}, which flatters scores. The first starts {start!r}.",
                DataWarning,
                stacklevel=2,
            )
    return leaks
