"""Declarations of the tensors that pass between stages, and the rule that they must fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from tfpipe.core.checks import whole
from tfpipe.core.errors import ConfigError

NUM_SPECIALS = 4  # The ids before a vocabulary's first word.
NUM_SHAPES = 8  # The ways in which a word can be written: see text/shapes.py.

VocabSize = Annotated[int, whole(NUM_SPECIALS + 1)]


@dataclass(frozen=True)
class Axis:
    """An axis whose length differs between records, and is therefore padded.

    Example:
        ```python
        tfpipe.Axis("word", lengths="word_counts", limit=100)
        ```

    Args:
        name: What ports call it.
        lengths: The port that holds each record's length along it.
        limit: The greatest length, or None if there is none to pad up to.
    """

    name: str
    lengths: str
    limit: int | None = None


@dataclass(frozen=True)
class Port:
    """Declares one tensor of a batch, so that a task and a model can be checked against each other.

    Example:
        ```python
        tfpipe.Port("ids", "int32", ("word",), "The text's ids")
        ```

    Args:
        name: Its key.
        dtype: The name of its type.
        axes: The names of its axes after the batch axis.
        description: What it holds.
        padding: The value after a record's end.
        filler: The first value of a filler row, where that is not `padding`.
        for_training: Whether it comes from the right answer, which a prediction does not have.
    """

    name: str
    dtype: str
    axes: tuple[str, ...]
    description: str
    padding: int | str = 0
    filler: int | None = None
    for_training: bool = False

    @property
    def layout(self) -> str:
        return f"{self.dtype} [{', '.join(('batch', *self.axes))}]"


EXAMPLE_MASK = Port("example_mask", "float32", (), "1 for a record, 0 for a filler row", for_training=True)
SAMPLE_WEIGHT = Port(
    "sample_weight", "float32", (), "How much the record counts in a loss", for_training=True
)


def named(ports: Iterable[Port], *names: str) -> tuple[Port, ...]:
    by_name = {port.name: port for port in ports}
    return tuple(by_name[name] for name in names)


def check_ports(task: Any, model: Any, *consumers: Any) -> None:
    """Checks, before any data is read, that whatever a stage needs, some earlier stage gives.

    Example:
        ```python
        tfpipe.check_ports(task, model)
        ```

    Args:
        task: It gives its `ports`.
        model: It has `needs`, and may have `gives`.
        *consumers: Predictors and metrics, in order, with the same two.

    Raises:
        ConfigError: If a port is missing or has another layout. It says what is on offer.
    """
    offered = [port for port in (*task.ports, EXAMPLE_MASK) if port.dtype != "string"]
    for stage in (model, *consumers):
        if not hasattr(stage, "needs"):
            raise ConfigError(
                f"{type(stage).__name__} declares no ports.\nGive it `needs`, some tfpipe.Ports."
            )
        require_ports(stage, offered)
        offered += getattr(stage, "gives", ())


def require_ports(stage: Any, offered: Iterable[Port], training: bool = True) -> None:
    on_offer = {port.name: port for port in offered}
    for port in stage.needs:
        found = on_offer.get(port.name)
        if (found and found.layout == port.layout) or (port.for_training and not training):
            continue
        names = f"only {', '.join(sorted(on_offer))}" if on_offer else "no dict of tensors"
        fix = getattr(stage, "port_advice", "Use a task that gives it, or a model that does not need it.")
        raise ConfigError(
            f"{type(stage).__name__} needs {port.name}, {port.layout}: {port.description}. "
            f"On offer is {found.layout if found else names}.\n{fix}"
        )
