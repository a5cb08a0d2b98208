"""`dataloader_type: external`: the caller's own batches."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfpipe.config.loaders import NO_DATASET, Loaders
from tfpipe.config.splits import SPLITS
from tfpipe.config.training_keys import TrainingKeys
from tfpipe.errors import ConfigError, check_integer

USAGE = (
    "dataloader_type: external goes with the argument external=, or with provider=. Give a tf.data.Dataset "
    "or an iterator of batches, a list of those, or a dict of either under train, validation and test."
)


@dataclass(frozen=True)
class ExternalLoader:
    """A Dataset or any other iterable of batches, from `first_batch` up to `end`."""

    data: Any
    first_batch: int = 0
    end: int | None = None

    def dataset(self, start_batch: int | None = None, as_supervised: bool = False) -> tf.data.Dataset:
        if not isinstance(self.data, tf.data.Dataset):
            raise ConfigError(f"These external batches come from Python, {NO_DATASET}")
        batches = self.data.take(-1 if self.end is None else self.end).skip(self._start(start_batch))
        return batches.map(_as_supervised) if as_supervised else batches

    def batches(self, start_batch: int | None = None) -> Iterator[Any]:
        if isinstance(self.data, tf.data.Dataset):
            yield from self.dataset(start_batch).as_numpy_iterator()
        else:
            yield from itertools.islice(self.data, self._start(start_batch), self.end)

    def __iter__(self) -> Iterator[Any]:
        return self.batches()

    def _start(self, start_batch: int | None) -> int:
        start = self.first_batch if start_batch is None else start_batch
        check_integer("start_batch", start, 0)
        return start


def external_loaders(given: Any, training: TrainingKeys, consumed_samples: int) -> Loaders:
    """Wraps the caller's batches. A list of iterators, as for virtual pipelines, gives a list."""
    datasets = dict(given) if isinstance(given, Mapping) else {"train": given}
    if not datasets.keys() <= set(SPLITS):
        raise ConfigError(USAGE)
    if training.num_epochs:
        raise ConfigError("num_epochs needs a length, which external batches lack.\nGive train_iters.")
    if consumed_samples and (not training.batch_size or consumed_samples % training.batch_size):
        raise ConfigError("consumed_samples needs a batch size that divides it.")

    def loader(split: str, data: Any) -> ExternalLoader:
        is_one_batch = isinstance(data, str | tuple | Mapping) or hasattr(data, "__array__")
        if is_one_batch or not isinstance(data, Iterable):
            raise ConfigError(USAGE)
        if split == "train":
            return ExternalLoader(data, consumed_samples // (training.batch_size or 1), training.train_iters)
        return ExternalLoader(data, 0, training.eval_iters)

    loaders: dict[str, Any] = {
        split: [loader(split, each) for each in data] if isinstance(data, list) else loader(split, data)
        for split, data in datasets.items()
        if training.uses(split)
    }
    if training.validation_sets and (sets := loaders.get("validation")):
        loaders["validation"] = training.named(dict(enumerate(sets if isinstance(sets, list) else [sets])))
    return Loaders.of(loaders, training)


def _as_supervised(batch: Any) -> Any:
    if not isinstance(batch, dict) or not {"labels", "loss_mask"} <= batch.keys():
        raise ConfigError("as_supervised needs external batches that are dicts with labels and loss_mask.")
    return (
        {key: batch[key] for key in batch.keys() - {"labels", "loss_mask"}},
        batch["labels"],
        batch["loss_mask"],
    )
