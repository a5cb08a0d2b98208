"""The settings of a `Loader`, which documents them, and their checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from tfpipe.core.checks import Positive, check_fields, one_of, whole
from tfpipe.core.errors import ConfigError


@dataclass(frozen=True, eq=False, kw_only=True)
class LoaderSettings:
    batch_size: Positive | None
    max_tokens: Positive | None
    shuffle: bool
    seed: Annotated[int, whole(0, 2**63 - 1)]
    epochs: Positive | None
    batching: Annotated[str, one_of("window", "bucket")]
    boundaries: Sequence[int] | None
    drop_remainder: bool
    rank: int
    world_size: int
    sharding: Annotated[str, one_of("batch", "files")]
    service: str | None
    keep_text: bool
    parallel_calls: Positive | None

    def __post_init__(self) -> None:
        if (self.batch_size is None) == (self.max_tokens is None):
            raise ConfigError("Give either batch_size or max_tokens.")
        check_fields(self)

    @property
    def shards(self) -> int:
        """The number of parts of the data that are read apart from each other."""
        return self.world_size if self.sharding == "files" else 1

    @property
    def shard(self) -> int:
        """The one that this rank reads."""
        return self.rank if self.sharding == "files" else 0


def check_together(settings: LoaderSettings) -> None:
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
