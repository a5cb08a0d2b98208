"""All that the loader knows of a task."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, runtime_checkable

import tensorflow as tf

from tfpipe.errors import check_choice
from tfpipe.ports import Axis, Port

Tensors = dict[str, tf.Tensor]
PlanName = Literal["by_length", "fixed"]


@runtime_checkable
class Task(Protocol):
    """Turns many records at once into tensors, and declares them as ports. Write one as a frozen dataclass.

    It may also have a `plan`, which says how its rows are batched: "by_length" groups similar lengths along
    its first axis, and "fixed" is for rows of one shape. Without one, a task with `axes` goes by length.
    Against `max_tokens`, a fixed row counts as its `row_tokens`, or else as the length of its target.

    Example:
        ```python
        @dataclass(frozen=True)
        class Lengths:
            ports = (tfpipe.Port("length", "int32", (), "The article's bytes"),)
            axes, supervision, fingerprint = (), ("length", "example_mask"), {}

            def select(self, sources, keep_text):
                return sources

            def encode(self, records):
                return {"length": tf.strings.length(records["article"])}
        ```
    """

    @property
    def ports(self) -> tuple[Port, ...]:
        """What `encode` gives. The string ports reach a batch only with `keep_text=True`."""

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The padded axes."""

    @property
    def supervision(self) -> tuple[str, str]:
        """The ports that hold the target and its weights."""

    @property
    def fingerprint(self) -> dict[str, Any]:
        """All that decides a record's tensors, by name, as JSON values."""

    def select(self, sources: Sequence[Any], keep_text: bool) -> Sequence[Any]:
        """Leaves out the records that cannot be trained on.

        Args:
            sources: A `Stream` or a `Source` for each part of a blend, or else one.
            keep_text: Whether the loader wants the task's string ports.

        Returns:
            For each of them, the usable records, as `encode` takes them.
        """

    def encode(self, records: Tensors) -> Tensors:
        """Turns many records into tensors, in the graph.

        Args:
            records: A dict of fields, each with the record axis first.

        Returns:
            One tensor for each port, padded to the longest of the records.
        """


def plan_of(task: Task) -> PlanName:
    named = getattr(task, "plan", None)
    if isinstance(named, str):
        check_choice(
            f"The plan of {type(task).__name__}", named, ("fixed", "by_length")[: 1 + bool(task.axes)]
        )
    return "fixed" if named == "fixed" or not task.axes else "by_length"
