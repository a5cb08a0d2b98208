"""Which of this machine's devices train."""

import functools

import tensorflow as tf

from tfpipe.loader.padding import EXAMPLE_MASK, fill_rows
from tfpipe.tasks.task import Task, Tensors


@functools.cache  # The collective operations of two strategies in one process would collide.
def local_strategy() -> tuple[tf.distribute.Strategy, str]:
    """All GPUs, or else all logical CPUs, and how to name them."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    kind = devices[0].device_type
    if len(devices) == 1:
        return tf.distribute.get_strategy(), f"the {kind}"
    return tf.distribute.MirroredStrategy(devices), f"{len(devices)} {kind}s"


def in_equal_shares(batches: tf.data.Dataset, task: Task, replicas: int) -> tf.data.Dataset:
    """Adds filler rows where a batch would not split evenly."""

    def fill(batch: Tensors) -> Tensors:
        return fill_rows(batch, task, -(-tf.size(batch[EXAMPLE_MASK.name]) // replicas) * replicas)

    return batches if replicas == 1 else batches.map(fill)
