"""What `from_config` returns."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.data.source import Source
from tfpipe.data.task import Task
from tfpipe.loader.arrays import Arrays
from tfpipe.loader.loader import Loader
from tfpipe.loader.settings import LoaderSettings
from tfpipe.megatron.config.training_keys import TrainingKeys
from tfpipe.megatron.sampler import MegatronSampler

NO_DATASET = "so there is no dataset().\nUse `for batch in loader`, or give fit `iter(loader)`."


class ConfiguredLoader(Loader):
    """A loader that starts after the samples already consumed, and ends where the configuration says.

    Args:
        samples: The number of samples in one pass over each source of the blend.
        sampler: Gives Megatron's order for the loader's settings. None leaves the order to the loader.
        train_iters: The batches of the whole run, consumed ones included, or None.
        num_epochs: Instead, its passes over the data, which may be fractional.
        eval_iters: The batches of one evaluation, or None.
        collate: Turns each batch into the user's own, in Python.
    """

    def __init__(
        self,
        source: Source,
        task: Task,
        *,
        samples: Sequence[int],
        sampler: Callable[[LoaderSettings], MegatronSampler] | None = None,
        consumed_samples: int = 0,
        train_iters: int | None = None,
        num_epochs: float | None = None,
        eval_iters: int | None = None,
        collate: Callable[[Arrays], Any] | None = None,
        **settings: Any,
    ) -> None:
        self.samples, self.sampler, self.collate = samples, sampler, collate
        self.train_iters, self.num_epochs, self.eval_iters = train_iters, num_epochs, eval_iters
        super().__init__(source, task, **settings)
        self.consumed_samples = consumed_samples
        if self.num_epochs:
            # Bridge counts an epoch's short batch, and saves what it derives as train_iters.
            derived = math.ceil(self.num_epochs * math.ceil(sum(self.samples) / (self.batch_size or 1)))
            if self.train_iters not in (None, derived):
                raise ConfigError("Give only one of train_iters, train_samples and num_epochs.")
            self.train_iters = derived
        self.first_batch = self._first_batch()
        if self.first_batch > (math.inf if self.train_iters is None else self.train_iters):
            raise ConfigError(
                f"consumed_samples ({self.consumed_samples:,}) is past the run's "
                f"{self.train_iters:,} batches.\nTo go on, raise train_iters."
            )

    @property
    def steps_per_epoch(self) -> int:
        """Megatron's dataset spans all the epochs of a run. This is one pass over its sources."""
        if self.sampler and self.train_iters and not self.num_epochs:
            whole, rest = divmod(sum(self.samples), self.batch_size or 1)
            return max(1, whole + bool(rest and not self.drop_remainder))
        return self.eval_iters or super().steps_per_epoch or 0

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        return super().fingerprint | ({"order": self._sampler.fingerprint} if self._sampler else {})

    def _first_batch(self) -> int:
        size, steps = self.batch_size or 1, self._plan.order.steps or 0
        in_epoch = steps * size
        if not self._sampler or self._sampler.kind == "single":  # The others count a short batch as whole.
            in_epoch = min(sum(map(len, self.usable)), in_epoch)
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
        return epochs * steps + rest // size

    def dataset(self, start_batch: int | None = None, as_supervised: bool = False) -> tf.data.Dataset:
        if self.collate:
            raise ConfigError(f"A collate_fn and a provider's samples run in Python, {NO_DATASET}")
        start = self._first(start_batch)
        # Each evaluation is of the same batches, whereas training moves on when it is read again.
        batches = super().dataset(start if self.eval_iters else start or start_batch, as_supervised)
        return batches if (count := self._batches_from(start)) is None else batches.take(count)

    def batches(self, start_batch: int | None = None) -> Iterator[Any]:
        start = self._first(start_batch)
        batches = itertools.islice(super().batches(start), self._batches_from(start))
        return (self.collate(batch) if self.collate else batch for batch in batches)

    def __len__(self) -> int:
        if (count := self._batches_from(self.first_batch)) is None:
            return super().__len__()
        return count if self.epochs is None else min(count, super().__len__())

    def _sampler_for(self, settings: LoaderSettings) -> MegatronSampler | None:
        self._sampler = self.sampler(settings) if self.sampler else None
        return self._sampler

    def _batches_from(self, start: int) -> int | None:
        end = self.eval_iters or self.train_iters
        return None if end is None else max(0, end - start)


@dataclass(frozen=True)
class Loaders:
    """What `from_config` returns. A split that the configuration leaves out is None.

    Example:
        ```python
        loaders = tfpipe.from_config("pretrain.yaml")
        loaders.train.steps_per_epoch, loaders.micro_batch_size
        ```

    Attributes:
        train: The training loader. It ends at `train_iters`, if the configuration has that.
        validation: The validation loader. With `multiple_validation_sets`, a dict of loaders by name.
        test: The test loader.
        micro_batch_size: For `dataset().rebatch(...)`, if you accumulate gradients. Loaders give whole steps.
        train_val_test_num_samples: The samples that a whole run takes of each split, as Bridge derives them.
            None stands for a number that the configuration leaves open.
    """

    train: Any = None
    validation: Any = None
    test: Any = None
    micro_batch_size: int | None = None
    train_val_test_num_samples: tuple[int | None, ...] = (None, None, None)

    @classmethod
    def of(cls, loaders: dict[str, Any], training: TrainingKeys) -> "Loaders":
        sizes = tuple(training.num_samples)
        return cls(**loaders, micro_batch_size=training.micro_batch_size, train_val_test_num_samples=sizes)
