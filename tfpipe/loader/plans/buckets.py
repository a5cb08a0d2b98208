"""The conventional batcher, on `bucket_by_sequence_length` and `padded_batch`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.core.checks import Positive, checked
from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import EXAMPLE_MASK
from tfpipe.data.records import count_records
from tfpipe.data.task import Tensors, as_task
from tfpipe.loader.layout import Layout
from tfpipe.loader.order import Encoded
from tfpipe.loader.padding import (
    Shapes,
    check_boundaries,
    cut,
    fill_rows,
    pad_to_boundaries,
    with_example_mask,
)
from tfpipe.loader.plans.windows import Batcher, map_inline
from tfpipe.loader.settings import check_budget

BUCKETED_TOGETHER = 8  # Rows to a batch, when windows only feed `bucket_by_sequence_length`.

_NUM_BUCKETS = 10
_WINDOW_BATCHES, _WINDOW_RECORDS = 512, (8192, 16_384)


@checked
def bucket_and_pad(
    examples: tf.data.Dataset, task: Any, *, batch_size: Positive, boundaries: Sequence[int] | None = None
) -> tf.data.Dataset:
    """Batches examples of similar length, for those who put steps of their own after `Loader.examples()`.

    Example:
        ```python
        short = loader.examples().filter(lambda example: example["dec_lens"] <= 50)
        model.fit(tfpipe.bucket_and_pad(short, task, batch_size=16).prefetch(2))
        ```

    Args:
        examples: Dicts with the task's ports. Keys of your own are padded with zeros.
        task: The task that made them.
        batch_size: The rows in a batch. Each bucket may end with a shorter one.
        boundaries: The buckets' greatest lengths. If given, shapes are fixed as in `Loader`.

    Returns:
        A Dataset of batches, with the keys that `Loader.dataset` gives.

    Raises:
        ConfigError: If `batch_size` or `boundaries` is impossible.
    """
    task = as_task(task)
    spec, is_fixed = examples.element_spec, task.plan == "fixed"
    port = next(
        port
        for port in task.ports
        if port.name == (task.supervision[0] if is_fixed else task.axes[0].lengths)
    )
    if not isinstance(spec, dict) or port.name not in spec or len(spec[port.name].shape) != len(port.axes):
        raise ConfigError("bucket_and_pad takes single examples, as from Loader.examples(), not batches.")
    lengths = None if boundaries is None else check_boundaries(boundaries, task)
    if is_fixed:
        padded = examples.padded_batch(batch_size, padding_values=_padding_values(examples, task), name="pad")
        return padded.map(with_example_mask)
    batches = Buckets.plan(task, lengths, batch_size).batches(examples)
    if lengths is None:
        return batches
    return batches.map(
        lambda batch: fill_rows(pad_to_boundaries(batch, task, lengths), task, batch_size), name="fix_shapes"
    )


@dataclass(frozen=True)
class Buckets:
    task: Shapes
    lengths: Sequence[int]  # The greatest of each.
    rows: Sequence[int]  # In a full batch of each.
    drop_remainder: bool

    @classmethod
    def plan(
        cls,
        task: Shapes,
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

    @property
    def window_records(self) -> int:
        """How many of a stream's records are bucketed together: enough that few batches are short."""
        return max(int(np.clip(_WINDOW_BATCHES * self.rows[-1], *_WINDOW_RECORDS)), sum(self.rows))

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
        ).map(with_example_mask)


class Unbatcher(Batcher):
    """Gives single examples, shuffled within each window."""

    makes_batches = False

    def cut(self, windows: tf.data.Dataset) -> tf.data.Dataset:
        return windows.flat_map(self._examples_of, name="unbatch")

    def _examples_of(self, window: Encoded) -> tf.data.Dataset:
        tensors = {name: tensor for name, tensor in window.tensors.items() if name != EXAMPLE_MASK.name}
        widths = {axis.name: tensors[axis.lengths] for axis in self._layout.axes}
        rows = tf.data.Dataset.from_tensor_slices((tf.range(count_records(tensors)), widths))
        return map_inline(rows, lambda row, widths: cut(tensors, self._layout, row, widths))


class BucketBatcher(Unbatcher):
    """Puts those examples through `buckets`, which are emptied when the windows end."""

    makes_batches = True

    def __init__(self, layout: Layout, buckets: Buckets) -> None:
        super().__init__(layout)
        self._buckets = buckets

    def cut(self, windows: tf.data.Dataset) -> tf.data.Dataset:
        return self._buckets.batches(super().cut(windows))


class WindowBucketBatcher(BucketBatcher):
    """Empties the buckets after each window. A stream could not go back for what was left in them."""

    def count(self, window: Encoded) -> tf.Tensor:
        buckets, lengths = self._buckets, window.tensors[self._layout.axes[0].lengths]
        numbers = tf.searchsorted(tf.constant(buckets.lengths, lengths.dtype), lengths)
        sizes = tf.math.bincount(numbers, minlength=len(buckets.rows), dtype=tf.int64)
        return tf.reduce_sum(sizes // buckets.rows if buckets.drop_remainder else -(-sizes // buckets.rows))

    def cut(self, windows: tf.data.Dataset) -> tf.data.Dataset:
        return windows.flat_map(
            lambda window: self._buckets.batches(self._examples_of(window)).skip(window.first_batch)
        )


def _padding_values(examples: tf.data.Dataset, task: Shapes) -> Tensors:
    declared = {port.name: tf.constant(port.padding, port.dtype) for port in task.ports}
    return {
        name: declared.get(name, tf.zeros([], spec.dtype)) for name, spec in examples.element_spec.items()
    }
