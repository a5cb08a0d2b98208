"""All that the loader knows of a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any

import tensorflow as tf

from tfpipe.core.checks import check, one_of
from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import Axis, Port
from tfpipe.data.stream import Stream

Tensors = dict[str, tf.Tensor]


class Task(ABC):
    """Turns many records at once into tensors, and declares them as ports. Write one as a frozen dataclass.

    A subclass gives `ports`, `supervision`, `fingerprint` and `encode`. A class that has all the members from
    `ports` to `encode` need not be a subclass.

    Example:
        ```python
        @dataclass(frozen=True)
        class Lengths(tfpipe.Task):
            ports = (tfpipe.Port("length", "int32", (), "The text's bytes"),)
            supervision, fingerprint = ("length", "example_mask"), {}

            def encode(self, records):
                return {"length": tf.strings.length(records["text"])}
        ```
    """

    @property
    @abstractmethod
    def ports(self) -> tuple[Port, ...]:
        """What `encode` gives. The string ports reach a batch only with `keep_text=True`."""

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The padded axes. By default none."""
        return ()

    @property
    @abstractmethod
    def supervision(self) -> tuple[str, str]:
        """The ports that hold the target and its weights."""

    @property
    @abstractmethod
    def fingerprint(self) -> dict[str, Any]:
        """All that decides a record's tensors, by name, as JSON values."""

    def select(self, sources: Sequence[Any], keep_text: bool) -> Sequence[Any]:
        """Leaves out the records that cannot be trained on. By default there are none.

        Args:
            sources: A `Stream` or a `Source` for each part of a blend, or else one.
            keep_text: Whether the loader wants the task's string ports.

        Returns:
            For each of them, the usable records, as `encode` takes them.
        """
        return sources

    @abstractmethod
    def encode(self, records: Tensors) -> Tensors:
        """Turns many records into tensors, in the graph.

        Args:
            records: A dict of fields, each with the record axis first.

        Returns:
            One tensor for each port, padded to the longest of the records.
        """

    @cached_property  # Unlike a property, it lets `__init__` set it.
    def plan(self) -> str:
        """How rows are batched: "by_length" along the first axis, or "fixed" if all have one shape."""
        return "by_length" if self.axes else "fixed"

    @cached_property
    def row_tokens(self) -> int | None:
        """What a fixed row counts against `max_tokens`. By default the length of its target."""
        return None

    @property
    def keeps_stored_lengths(self) -> bool:
        """Whether `encode` is known to keep its source's stored lengths, and to work on an empty window."""
        return False

    @property
    def class_name(self) -> str:
        """What messages call it."""
        return type(self).__name__

    def remark(self, records: Stream) -> str:
        """Says what it takes out of some records, for a run's fingerprint."""
        return ""


class _Adapted(Task):
    """Gives the defaults to a task that is no subclass."""

    def __init__(self, task: Any) -> None:
        self._task, self.row_tokens = task, getattr(task, "row_tokens", None)
        if isinstance(plan := getattr(task, "plan", None), str):
            self.plan = plan

    ports = property(lambda self: self._task.ports)
    axes = property(lambda self: self._task.axes)
    supervision = property(lambda self: self._task.supervision)
    fingerprint = property(lambda self: self._task.fingerprint)
    class_name = property(lambda self: type(self._task).__name__)

    def select(self, sources: Sequence[Any], keep_text: bool) -> Sequence[Any]:
        return self._task.select(sources, keep_text)

    def encode(self, records: Tensors) -> Tensors:
        return self._task.encode(records)

    def remark(self, records: Stream) -> str:
        return self._task.remark(records) if hasattr(self._task, "remark") else ""


def as_task(given: Any) -> Task:
    """Checks what a user gave as a task."""
    if isinstance(given, type) or not hasattr(given, "ports"):
        raise ConfigError(f"task must be one such as tfpipe.Summarize(vocab), not {given!r:.60}.")
    task = given if isinstance(given, Task) else _Adapted(given)
    plans = one_of("fixed", "by_length") if task.axes else one_of("fixed")
    check(f"The plan of {task.class_name}", task.plan, Annotated[str, plans])
    return task
