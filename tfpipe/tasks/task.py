"""All that the loader knows of a task."""

from collections.abc import Sequence
from typing import Any, Protocol

import tensorflow as tf

from tfpipe.ports import Axis, Port
from tfpipe.sources.source import Source

Tensors = dict[str, tf.Tensor]


class Task(Protocol):
    @property
    def ports(self) -> tuple[Port, ...]:
        """What `encode` gives. The string ports reach a batch only with `keep_text=True`."""

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The padded axes. Batches are bucketed by the first. With none, all rows have one shape."""

    @property
    def supervision(self) -> tuple[str, str]:
        """The ports that hold the target and its weights."""

    @property
    def fingerprint(self) -> dict[str, Any]:
        """All that decides a record's tensors, by name, as JSON values."""

    def select(self, sources: Sequence[Source], keep_text: bool) -> list[Source]:
        """For each source, the records that can be trained on, in a form that `encode` takes."""

    def encode(self, records: Tensors) -> Tensors:
        """Turns n records into one tensor for each port, padded to the longest of them."""
