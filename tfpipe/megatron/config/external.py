"""`dataloader_type: external`: the caller's own batches."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import tensorflow as tf

from tfpipe.core.checks import Natural, check, one_of
from tfpipe.core.errors import ConfigError, DataWarning
from tfpipe.megatron.config.keys import NEED_EOD
from tfpipe.megatron.config.loaders import NO_DATASET, Loaders
from tfpipe.megatron.config.splits import SPLITS
from tfpipe.megatron.config.training_keys import TrainingKeys

_OF_OUR_DATA = ("blend", "data_path", "blend_per_split", "dataset_root", "dataset_name", "mock", *NEED_EOD)


@dataclass
class ExternalLoader:
    """A Dataset or any other iterable of batches, from `first_batch` up to `end`.

    Attributes:
        goes_on: Whether a new loop takes up where the last one stopped, as on a training iterator.
    """

    data: Any
    first_batch: int = 0
    end: int | None = None
    goes_on: bool = False
    _taken: int = 0

    def dataset(self, start_batch: int | None = None, as_supervised: bool = False) -> tf.data.Dataset:
        if not isinstance(self.data, tf.data.Dataset):
            raise ConfigError(f"These external batches come from Python, {NO_DATASET}")
        batches = self.data.take(-1 if self.end is None else self.end).skip(self._start(start_batch))
        return batches.map(_as_supervised) if as_supervised else batches

    def batches(self, start_batch: int | None = None) -> Iterator[Any]:
        start, taken = self._start(start_batch), self._taken if self.goes_on else 0
        data = self.data.as_numpy_iterator() if isinstance(self.data, tf.data.Dataset) else self.data
        for batch in itertools.islice(data, None if self.end is None else self.end - taken):
            self._taken = taken = taken + 1
            if taken > start:
                yield batch
        if taken < (self.end or 0):
            warnings.warn(
                f"The external batches ran out after {taken:,} of {self.end:,}.", DataWarning, stacklevel=2
            )

    def __iter__(self) -> Iterator[Any]:
        return self.batches()

    def _start(self, start_batch: int | None) -> int:
        start = self.first_batch if start_batch is None else start_batch
        check("start_batch", start, Natural)
        return start


def external_loaders(
    keys: Mapping[str, Any], training: TrainingKeys, external: Any, provided: Any, consumed_samples: int
) -> Loaders:
    """Wraps the argument `external`, or what a provider returned. A list of iterators gives a list."""
    if keys["dataloader_type"] != "external":
        raise ConfigError("The argument external= needs dataloader_type: external.")
    if (external is None) == (provided is None):
        raise ConfigError("dataloader_type: external needs one of the arguments external= and provider=.")
    if provided is None and (idle := [name for name in _OF_OUR_DATA if keys[name]]):
        raise ConfigError(f"External batches do not follow {', '.join(idle)}.\nRemove, or set to null.")
    datasets = provided or (external if isinstance(external, Mapping) else {"train": external})
    for split in datasets:
        check("A key of external", split, Annotated[str, one_of(*SPLITS)])
    if training.num_epochs:
        raise ConfigError("num_epochs needs a length, which external batches lack.\nGive train_iters.")
    if consumed_samples and (not training.batch_size or consumed_samples % training.batch_size):
        raise ConfigError("consumed_samples needs a batch size that divides it.")

    def loader(split: str, data: Any) -> ExternalLoader:
        is_one_batch = isinstance(data, str | tuple | Mapping) or hasattr(data, "__array__")
        if is_one_batch or not isinstance(data, Iterable):
            raise ConfigError(
                f"External batches come from a tf.data.Dataset or an iterable, not from {data!r:.40}.\n"
                "A list stands for several of those, so give a list of batches as iter(batches)."
            )
        if split == "train":
            first = consumed_samples // (training.batch_size or 1)
            return ExternalLoader(data, first, training.train_iters, isinstance(data, Iterator))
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
