"""The conventional batcher, on `bucket_by_sequence_length` and `padded_batch`."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.errors import ConfigError, check_integer
from tfpipe.loader.padding import check_boundaries, fill_rows, pad_to_boundaries, with_example_mask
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
    if not isinstance(spec, dict) or spec.get(task.axes[0].lengths) != tf.TensorSpec([], tf.int32):
        raise ConfigError("bucket_and_pad takes single examples, as from Loader.examples(), not batches.")
    if boundaries is None:
        return bucketed(examples, task, batch_size, default_buckets(task))
    lengths = check_boundaries(boundaries, task)
    return bucketed(examples, task, batch_size, lengths).map(
        lambda batch: fill_rows(pad_to_boundaries(batch, task, lengths), task, batch_size), name="fix_shapes"
    )


def default_buckets(task: Task) -> tuple[int, ...]:
    """Greatest lengths that grow by two fifths, which keeps padding a steady share at any scale."""
    limit = task.axes[0].limit or 1024
    return tuple(sorted({max(1, round(limit / 1.4**step)) for step in range(_NUM_BUCKETS)}))


def bucketed(
    examples: tf.data.Dataset,
    task: Task,
    batch_size: int,
    buckets: Sequence[int],
    drop_remainder: bool = False,
) -> tf.data.Dataset:
    return examples.bucket_by_sequence_length(
        lambda example: example[task.axes[0].lengths],
        bucket_boundaries=[length + 1 for length in buckets],  # TensorFlow's are exclusive.
        bucket_batch_sizes=[batch_size] * (len(buckets) + 1),
        padding_values=_padding_values(examples, task),
        drop_remainder=drop_remainder,
        name="bucket",
    ).map(lambda batch: with_example_mask(batch, task))


def padded(examples: tf.data.Dataset, task: Task, batch_size: int, drop_remainder: bool) -> tf.data.Dataset:
    return examples.padded_batch(
        batch_size, padding_values=_padding_values(examples, task), drop_remainder=drop_remainder, name="pad"
    ).map(lambda batch: with_example_mask(batch, task))


def bucket_sizes(lengths: npt.NDArray[np.int32], buckets: Sequence[int]) -> list[int]:
    return np.bincount(np.searchsorted(buckets, lengths)).tolist()


def _padding_values(examples: tf.data.Dataset, task: Task) -> Tensors:
    declared = {port.name: tf.constant(port.padding, port.dtype) for port in task.ports}
    return {
        name: declared.get(name, tf.zeros([], spec.dtype)) for name, spec in examples.element_spec.items()
    }
