"""Holding records out of the training split, and finding those that two splits share."""

import itertools
import warnings
from collections.abc import Mapping

import numpy as np

from tfpipe.corpus.corpus import SPLITS
from tfpipe.corpus.options import PrepareOptions
from tfpipe.corpus.spool import Spool
from tfpipe.errors import ConfigError, DataWarning


def held_apart(given: Mapping[str, Spool], options: PrepareOptions) -> tuple[dict[str, Spool], int]:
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
    """Holds records out of `train` by each article's hash, so that its copies stay together."""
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


def find_leaks(splits: Mapping[str, Spool], noun: str = "articles") -> dict[str, dict[str, int]]:
    """For each split, how many of its articles are also in each earlier one. It warns of them."""
    leaks: dict[str, dict[str, int]] = {name: {} for name in splits}
    for earlier, later in itertools.combinations(splits, 2):
        shared = splits[later].select(np.isin(splits[later].hashes, splits[earlier].hashes, kind="sort"))
        if len(shared):
            leaks[later][earlier] = len(shared)
            start = next(iter(shared))["article"][:60]
            warnings.warn(
                f"{len(shared):,} of the {len(splits[later]):,} {later} {noun} are duplicates of {earlier} "
                f"{noun}, which flatters scores. The first starts {start!r}.",
                DataWarning,
                stacklevel=2,
            )
    return leaks
