"""Which of this machine's devices train."""

import functools
import os
import warnings
from pathlib import Path

import keras
import tensorflow as tf

from tfpipe.core.ports import EXAMPLE_MASK
from tfpipe.data.task import Task, Tensors
from tfpipe.loader.padding import fill_rows, pad_to_boundaries
from tfpipe.training.layers.backend import BACKEND

_PREFETCHED_BATCHES = 2
_NVIDIA_DRIVER = Path("/dev/nvidiactl")


@functools.cache  # The collective operations of two strategies in one process would collide.
def local_strategy() -> tuple[tf.distribute.Strategy, str]:
    """All GPUs, or else all logical CPUs, and how to name them. JAX and PyTorch train on one device."""
    if BACKEND != "tensorflow":
        return tf.distribute.get_strategy(), one_device()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    kind = devices[0].device_type
    if len(devices) == 1:
        return tf.distribute.get_strategy(), f"the {kind}"
    return tf.distribute.MirroredStrategy(devices), f"{len(devices)} {kind}s"


def one_device() -> str:
    return f"the {_device_kind()}" + ("" if BACKEND == "tensorflow" else f", with {BACKEND}")


def warn_of_unused_gpu() -> None:
    """The command line hides TensorFlow's own logs, and with them that CUDA failed to load."""
    is_hidden = (
        os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or os.environ.get("JAX_PLATFORMS") == "cpu"
    )
    if _NVIDIA_DRIVER.exists() and not is_hidden and _device_kind() == "CPU":
        warnings.warn(
            f"This machine has an NVIDIA driver, but {BACKEND} finds no GPU, and uses the CPU. Install its "
            "CUDA build, or see why with TF_CPP_MIN_LOG_LEVEL=0. CUDA_VISIBLE_DEVICES=-1 silences this.",
            stacklevel=2,
        )


def _device_kind() -> str:
    return keras.distribution.list_devices()[0].partition(":")[0].upper()


def on_devices(batches: tf.data.Dataset, task: Task, batch_size: int) -> tf.data.Dataset:
    """Prefetches batches to a lone GPU. A strategy prefetches to its own devices.

    JAX's few shapes are made here, not by the loader, so that a run has the same batches on any backend.
    """
    if BACKEND == "jax":
        widths = xla_boundaries(task)
        return batches.map(lambda batch: fill_rows(pad_to_boundaries(batch, task, widths), task, batch_size))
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
