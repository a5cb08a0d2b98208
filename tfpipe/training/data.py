"""What `tfpipe train` is given: a prepared folder, or TFRecord shards."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from tfpipe.corpus.corpus import Corpus, load
from tfpipe.corpus.shard_corpus import ShardCorpus, are_shards
from tfpipe.errors import ConfigError, DataWarning
from tfpipe.formats.paths import find_files
from tfpipe.loader.loader import Loader
from tfpipe.storage import local
from tfpipe.training.settings import Settings, flag

Data = Corpus | ShardCorpus

_FOR_SHARDS = ("val", "vocab", "tokenizer", "source_field", "target_field")


class Location(NamedTuple):
    """Data that is yet to be opened: a resumed run's own settings say how."""

    path: str
    on_error: str = "fail"

    def open(self, settings: Settings) -> Data:
        """No field is kept, since a model needs none. Weights are."""
        given = {name: settings.given[name] for name in _FOR_SHARDS if name in settings.given}
        if are_shards([self.path]):
            if self.on_error != "fail":
                raise ConfigError(
                    "Streamed shards cannot skip bad records.\n"
                    "Run `tfpipe prepare --on-error skip`, and train on that."
                )
            return ShardCorpus(
                self.path, vocab_size=settings.vocab_size, weight_field=settings.weight_field, **given
            )
        if not local(self.path).exists() and any(sign in self.path for sign in "*?["):
            find_files([self.path])  # It says so if the glob matches nothing.
            raise ConfigError(
                f"{self.path} is not TFRecord, so it cannot be streamed.\nRun `tfpipe prepare` on it first."
            )
        corpus = load(self.path, on_error=self.on_error, keep=(), weight_field=settings.weight_field)
        for name in given:
            raise ConfigError(f"{flag(name)} is for shards, and {self.path} has its own. Leave it out.")
        if corpus.needs_upgrade:
            message = f"{self.path} is of an older format. For faster input, run `tfpipe upgrade` on it."
            warnings.warn(message, DataWarning, stacklevel=2)
        return corpus


@dataclass(frozen=True)
class EpochSize:
    """What lies between two validations: a pass over the data, or of large shards a sample's worth."""

    records: int
    steps: int
    is_a_pass: bool
    steps_in_a_pass: Callable[[], int]  # For large shards, it reads them all.

    def __str__(self) -> str:
        if self.is_a_pass:
            return f"{self.records:,} records, {self.steps:,} steps an epoch"
        return f"streamed shards, with a report every {self.steps:,} steps"


def measure_epoch(corpus: Data, loader: Loader, batch_size: int) -> EpochSize:
    if not isinstance(corpus, ShardCorpus):
        steps = loader.steps_per_epoch or 0
        return EpochSize(len(loader.source) - loader.skipped, steps, True, lambda: steps)
    count = cache(partial(corpus.count_usable, loader.task))
    records = count() if corpus.sample.is_whole else len(corpus.sample)
    steps = max(1, -(-records // batch_size))
    return EpochSize(records, steps, corpus.sample.is_whole, lambda: max(1, -(-count() // batch_size)))
