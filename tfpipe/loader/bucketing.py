"""The conventional batcher, on `bucket_by_sequence_length` and `padded_batch`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.errors import ConfigError, check_integer
from tfpipe.loader.padding import check_boundaries, fill_rows, pad_to_boundaries, with_example_mask
from tfpipe.loader.token_budget import check_budget
from tfpipe.tasks.task import Task, Tensors

_NUM_BUCKETS = 10


def bucket_and_pad(
    examples: tf.data.Dataset, task: Task, *, batch_size: int, boundaries: Sequence[int] | None = None
) -> tf.data.Dataset:
    """Batches examples of similar length, for those who put steps of their own after `Loader.examples()`.

    Example:
        short = loader.examples().filter(lambda example: example["dec_lens"] <= 50)
        model.fit(tfpipe.bucket_and_pad(short, task, batch_size=16).prefetch(2))

    Args:
        examples: Dicts with the task's ports. Keys of your own are padded with zeros.
        task: The task that made them.
        batch_size: The rows in a batch. Each bucket may end with a shorter one.
        boundaries: The buckets' greatest lengths. If given, shapes are fixed as in `Loader`.
    """
    check_integer("batch_size", batch_size, 1)
    spec = examples.element_spec
    port = next(
        port
        for port in task.ports
        if port.name == (task.axes[0].lengths if task.axes else task.supervision[0])
    )
    if not isinstance(spec, dict) or port.name not in spec or len(spec[port.name].shape) != len(port.axes):
        raise ConfigError("bucket_and_pad takes single examples, as from Loader.examples(), not batches.")
    lengths = None if boundaries is None else check_boundaries(boundaries, task)
    if not task.axes:
        return padded(examples, task, batch_size, drop_remainder=False)
    batches = Buckets.plan(task, lengths, batch_size).batches(examples)
    if lengths is None:
        return batches
    return batches.map(
        lambda batch: fill_rows(pad_to_boundaries(batch, task, lengths), task, batch_size), name="fix_shapes"
    )


@dataclass(frozen=True)
class Buckets:
    task: Task
    lengths: Sequence[int]  # The greatest of each.
    rows: Sequence[int]  # In a full batch of each.
    drop_remainder: bool

    @classmethod
    def plan(
        cls,
        task: Task,
        lengths: Sequence[int] | None,
        batch_size: int | None,
        max_tokens: int | None = None,
        drop_remainder: bool = False,
    ) -> "Buckets":
        """By default the lengths grow by two fifths, which keeps padding a steady share at any scale."""
        first, *others = (axis.limit for axis in task.axes if axis.limit)
        lengths = lengths or sorted({max(1, round(first / 1.4**step)) for step in range(_NUM_BUCKETS)})
        if max_tokens:
            check_budget(max_tokens, lengths[-1] + sum(others))
        rows = [batch_size or (max_tokens or 0) // (length + sum(others)) for length in lengths]
        return cls(task, lengths, rows, drop_remainder)

    def steps(self, lengths: npt.NDArray[np.int64]) -> int:
        sizes, rows = np.bincount(np.searchsorted(self.lengths, lengths), minlength=len(self.rows)), self.rows
        return int(np.sum(sizes // rows if self.drop_remainder else -(-sizes // rows)))

    def batches(self, examples: tf.data.Dataset) -> tf.data.Dataset:
        return examples.bucket_by_sequence_length(
            lambda example: example[self.task.axes[0].lengths],
            bucket_boundaries=[length + 1 for length in self.lengths],  # TensorFlow's are exclusive.
            bucket_batch_sizes=[*self.rows, self.rows[-1]],
            padding_values=_padding_values(examples, self.task),
            drop_remainder=self.drop_remainder,
            name="bucket",
        ).map(lambda batch: with_example_mask(batch, self.task))


def padded(examples: tf.data.Dataset, task: Task, batch_size: int, drop_remainder: bool) -> tf.data.Dataset:
    return examples.padded_batch(
        batch_size, padding_values=_padding_values(examples, task), drop_remainder=drop_remainder, name="pad"
    ).map(lambda batch: with_example_mask(batch, task))


def _padding_values(examples: tf.data.Dataset, task: Task) -> Tensors:
    declared = {port.name: tf.constant(port.padding, port.dtype) for port in task.ports}
    return {
        name: declared.get(name, tf.zeros([], spec.dtype)) for name, spec in examples.element_spec.items()
    }
