"""Which of this machine's devices train."""

import functools

import tensorflow as tf

from tfpipe.loader.padding import fill_rows
from tfpipe.ports import EXAMPLE_MASK
from tfpipe.tasks.task import Task, Tensors

_PREFETCHED_BATCHES = 2


@functools.cache  # The collective operations of two strategies in one process would collide.
def local_strategy() -> tuple[tf.distribute.Strategy, str]:
    """All GPUs, or else all logical CPUs, and how to name them."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    kind = devices[0].device_type
    if len(devices) == 1:
        return tf.distribute.get_strategy(), f"the {kind}"
    return tf.distribute.MirroredStrategy(devices), f"{len(devices)} {kind}s"


def on_devices(batches: tf.data.Dataset, task: Task) -> tf.data.Dataset:
    """A strategy prefetches to its own devices. A lone GPU has to be asked."""
    replicas, gpus = local_strategy()[0].num_replicas_in_sync, tf.config.list_logical_devices("GPU")
    if replicas == 1 and gpus:
        return batches.apply(tf.data.experimental.prefetch_to_device(gpus[0].name, _PREFETCHED_BATCHES))
    return in_equal_shares(batches, task, replicas)


def xla_boundaries(task: Task) -> list[int]:
    """Each costs a compilation, and saves padding."""
    return sorted({-(-(task.axes[0].limit or 1) * quarters // 4) for quarters in (1, 2, 4)})


def in_equal_shares(batches: tf.data.Dataset, task: Task, replicas: int) -> tf.data.Dataset:
    """Adds filler rows where a batch would not split evenly."""

    def fill(batch: Tensors) -> Tensors:
        return fill_rows(batch, task, -(-tf.size(batch[EXAMPLE_MASK.name]) // replicas) * replicas)

    return batches if replicas == 1 else batches.map(fill)
