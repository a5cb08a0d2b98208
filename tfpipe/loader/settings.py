"""The settings of a `Loader`, which documents them, and their checks."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfpipe.errors import ConfigError, check_choice, check_integer


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    batch_size: int | None = None
    max_tokens: int | None = None
    shuffle: bool = True
    seed: int = 0
    epochs: int | None = 1
    batching: str = "window"
    boundaries: Sequence[int] | None = None
    drop_remainder: bool = False
    rank: int = 0
    world_size: int = 1
    sharding: str = "batch"
    service: str | None = None
    keep_text: bool = False
    parallel_calls: int | None = None

    @property
    def shards(self) -> int:
        """The number of parts of the data that are read apart from each other."""
        return self.world_size if self.sharding == "files" else 1

    @property
    def shard(self) -> int:
        """The one that this rank reads."""
        return self.rank if self.sharding == "files" else 0


def check_each(settings: Settings) -> None:
    if (settings.batch_size is None) == (settings.max_tokens is None):
        raise ConfigError("Give either batch_size or max_tokens.")
    for name in ("batch_size", "max_tokens", "epochs", "parallel_calls"):
        if getattr(settings, name) is not None:
            check_integer(name, getattr(settings, name), 1)
    check_integer("seed", settings.seed, 0, 2**63 - 1)
    check_choice("batching", settings.batching, ("window", "bucket"))
    check_choice("sharding", settings.sharding, ("batch", "files"))


def check_together(settings: Settings) -> None:
    if settings.batch_size and settings.batch_size % settings.world_size:
        raise ConfigError(
            f"world_size ({settings.world_size}) must divide batch_size ({settings.batch_size})."
        )
    if settings.max_tokens and settings.drop_remainder:
        raise ConfigError("With max_tokens no batch is a remainder. Turn drop_remainder off.")


def check_budget(max_tokens: int, longest_row: int) -> None:
    if longest_row > max_tokens:
        raise ConfigError(
            f"max_tokens is {max_tokens:,}, but one row's source and target can take {longest_row:,}.\n"
            "Raise it, or lower the task's limits."
        )
