"""Declarations of the tensors that pass from a task to a model."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from tfpipe.errors import ConfigError


@dataclass(frozen=True)
class Axis:
    """An axis whose length differs between records, and is therefore padded.

    Attributes:
        name: What ports call it.
        lengths: The port that holds each record's length along it.
        limit: The greatest length, or None if there is none to pad up to.
    """

    name: str
    lengths: str
    limit: int | None = None


@dataclass(frozen=True)
class Port:
    """One tensor of a batch.

    Attributes:
        name: Its key.
        dtype: The name of its type.
        axes: The names of its axes after the batch axis.
        description: What it holds.
        padding: The value after a record's end.
        filler: The first value of a filler row, where that is not `padding`.
    """

    name: str
    dtype: str
    axes: tuple[str, ...]
    description: str
    padding: int | str = 0
    filler: int | None = None


def require_ports(needed: Iterable[str], offered: Collection[str], fix: str) -> None:
    if missing := [name for name in needed if name not in offered]:
        raise ConfigError(
            f"The model needs {', '.join(missing)}, but the data has {', '.join(offered)}.\n{fix}"
        )
