"""What `from_config` returns."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfpipe.errors import ConfigError, check_integer
from tfpipe.loader.arrays import Arrays
from tfpipe.loader.loader import Loader


@dataclass(frozen=True, eq=False, kw_only=True)
class ConfiguredLoader(Loader):
    """Its dataset starts after the samples already consumed, or ends after `eval_iters` batches."""

    consumed_samples: int = 0
    eval_iters: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.first_batch

    @property
    def steps_per_epoch(self) -> int:
        return self.eval_iters or super().steps_per_epoch or 0

    @property
    def samples(self) -> list[int]:
        """Of each source of the blend, in one pass over it."""
        return list(map(len, self.usable))

    @property
    def first_batch(self) -> int:
        size = self.batch_size or 1
        in_epoch = min(sum(self.samples), self.steps_per_epoch * size)
        epochs, rest = divmod(self.consumed_samples, in_epoch)
        if rest % size:
            raise ConfigError(
                f"consumed_samples ({self.consumed_samples:,}) does not end a batch of {size:,}."
            )
        if self.epochs and epochs:
            raise ConfigError(
                f"consumed_samples ({self.consumed_samples:,}) is past the one pass of {in_epoch:,}.\n"
                "For more passes, set dataloader_type: cyclic."
            )
        return epochs * self.steps_per_epoch + rest // size

    def dataset(self, start_batch: int | None = None, as_supervised: bool = False) -> tf.data.Dataset:
        if self.eval_iters is not None:
            start = start_batch or 0
            return super().dataset(start, as_supervised).take(max(0, self.eval_iters - start))
        return super().dataset(
            self.first_batch or None if start_batch is None else start_batch, as_supervised
        )

    def batches(self, start_batch: int | None = None) -> Iterator[Arrays]:
        start = self.first_batch if start_batch is None else start_batch
        return itertools.islice(super().batches(start), self.eval_iters and max(0, self.eval_iters - start))


@dataclass(frozen=True)
class ExternalLoader:
    """The caller's own batches, behind a loader's `dataset`."""

    batches: tf.data.Dataset
    first_batch: int = 0
    eval_iters: int | None = None

    def dataset(self, start_batch: int | None = None, as_supervised: bool = False) -> tf.data.Dataset:
        start = self.first_batch if start_batch is None else start_batch
        check_integer("start_batch", start, 0)
        batches = self.batches.take(self.eval_iters or -1).skip(start)
        return batches.map(_as_supervised) if as_supervised else batches

    def __iter__(self) -> Iterator[Any]:
        return self.dataset().as_numpy_iterator()


def _as_supervised(batch: Any) -> Any:
    if not isinstance(batch, dict) or not {"labels", "loss_mask"} <= batch.keys():
        raise ConfigError("as_supervised needs external batches that are dicts with labels and loss_mask.")
    return (
        {key: batch[key] for key in batch.keys() - {"labels", "loss_mask"}},
        batch["labels"],
        batch["loss_mask"],
    )


@dataclass(frozen=True)
class Loaders:
    """A split that the configuration leaves out is None.

    Attributes:
        validation: With `multiple_validation_sets`, a dict of loaders by name.
        micro_batch_size: For `dataset().rebatch(...)`, if you accumulate gradients. Loaders give whole steps.
    """

    train: Any = None
    validation: Any = None
    test: Any = None
    micro_batch_size: int | None = None
