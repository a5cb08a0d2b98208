"""All that the loader knows of a task."""

from typing import Protocol

import tensorflow as tf

from tfpipe.ports import Axis, Port

Tensors = dict[str, tf.Tensor]


class Task(Protocol):
    @property
    def ports(self) -> tuple[Port, ...]:
        """What `encode` gives. The string ports reach a batch only with `keep_text=True`."""

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The padded axes. Batches are bucketed by the first."""

    @property
    def supervision(self) -> tuple[str, str]:
        """The ports that hold the target and its weights."""

    @property
    def unusable(self) -> str:
        """What is wrong with the records that `usable` refuses, to follow "records with"."""

    def usable(self, records: Tensors) -> tf.Tensor:
        """[n] bool: which records can be trained on."""

    def encode(self, records: Tensors) -> Tensors:
        """Turns n records into one tensor for each port, padded to the longest of them."""
