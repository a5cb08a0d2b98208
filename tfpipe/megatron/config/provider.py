"""What a user's own dataset provider returns, as sources."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import Port
from tfpipe.data.blend import parts_of
from tfpipe.data.source import Source
from tfpipe.data.spec import RecordSpec
from tfpipe.data.task import Task, Tensors
from tfpipe.loader.arrays import Arrays
from tfpipe.megatron.config.splits import SPLITS, Mix, Mixes, each_mix

Provider = Callable[[list[int | None], dict[str, Any]], Sequence[Any]]

_KINDS = {"tokens": "indexed", "sample numbers": "samples"}  # By what a source holds.


def provided(provider: Provider, num_samples: list[int | None], block: Mapping[str, Any]) -> dict[str, Any]:
    """Calls it as Bridge does, and gives what it returns by split."""
    datasets = provider(num_samples, dict(block))
    if not isinstance(datasets, list | tuple) or len(datasets) != len(SPLITS):
        raise ConfigError(
            f"provider must return (train, validation, test), of which any may be None, not {datasets!r:.60}."
        )
    return {split: each for split, each in zip(SPLITS, datasets, strict=True) if each is not None}


def mixes_of(datasets: Mapping[str, Any], sets: Any) -> tuple[str, Mixes]:
    """Returns the datasets' kind and their sources. `sets` is the key `multiple_validation_sets`."""
    if isinstance(sets, Mapping):
        raise ConfigError("With a provider, multiple_validation_sets is true or false, and names no paths.")
    mixes: Mixes = {}
    for split, given in datasets.items():
        are_several = isinstance(given, list) and any(map(_is_dataset, given[:1]))
        if split == "validation" and sets:
            mixes[split] = dict(enumerate(_mix(each, split) for each in (given if are_several else [given])))
        elif are_several:
            fix = "Set multiple_validation_sets" if split == "validation" else "Join them with tfpipe.blend"
            raise ConfigError(f"provider returned several {split} sets.\n{fix}.")
        else:
            mixes[split] = _mix(given, split)
    found = {_KINDS.get(mix.sources[0].holds, "pairs") for mix in each_mix(mixes)}
    if len(found) != 1:
        raise ConfigError("provider must return some data, and the same kind for each split.")
    return found.pop(), mixes


def _is_dataset(item: Any) -> bool:
    """Tells a dataset from a sample, which is a dict, a tuple, an array, a text, or a list of numbers."""
    if isinstance(item, list):
        return not all(map(np.isscalar, item[:1]))
    is_sample = isinstance(item, str | bytes | tuple | Mapping) or hasattr(item, "__array__")
    return not is_sample and hasattr(item, "__getitem__")


def _mix(dataset: Any, split: str) -> Mix:
    if isinstance(dataset, Source):
        parts, schedule = parts_of(dataset)
        return Mix(list(parts), schedule.shares if len(parts) > 1 else None)
    if isinstance(dataset, str | Mapping) or not all(
        hasattr(dataset, name) for name in ("__len__", "__getitem__")
    ):
        raise ConfigError(
            f"For {split}, provider must return a source from tfpipe.read, or samples with a length and an "
            f"index, not {dataset!r:.60}.\nFor ready batches, set dataloader_type: external."
        )
    return Mix([SampleNumbers(dataset, f"the provider's {split} samples")])


class SampleNumbers(Source):
    """Stands for a map-style dataset, so that the loader orders and shards it without reading it."""

    spec = RecordSpec("sample numbers", is_opaque=True)

    def __init__(self, samples: Any, name: str) -> None:
        self.samples, self.name = samples, name

    def __len__(self) -> int:
        return len(self.samples)

    def gather(self, numbers: tf.Tensor) -> Tensors:
        return {"number": numbers}

    def digest(self) -> str:
        return str(len(self))

    def fetch(self, batch: Arrays) -> list[Any]:
        return [self.samples[number] for number in batch["number"].tolist()]


@dataclass(frozen=True)
class PassNumbers(Task):
    """The task for `SampleNumbers`."""

    ports = (Port("number", "int64", (), "The sample's index"),)
    supervision = ("number", "example_mask")

    @property
    def fingerprint(self) -> dict[str, Any]:
        return {}

    def encode(self, records: Tensors) -> Tensors:
        return records


def collation(
    source: Source, collate_fn: Callable[[list[Any]], Any] | None
) -> Callable[[Arrays], Any] | None:
    """What turns a loader's batch into the user's, if anything must. `collate_fn` takes a list of samples."""
    if not isinstance(source, SampleNumbers):
        return None if collate_fn is None else lambda batch: collate_fn(_rows(batch))
    collate = collate_fn or getattr(source.samples, "collate_fn", None) or _stacked
    return lambda batch: collate(source.fetch(batch))


def _rows(batch: Arrays) -> list[Arrays]:
    return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]


def _stacked(samples: list[Any]) -> Any:
    if isinstance(samples[0], Mapping):
        return {name: _stacked([sample[name] for sample in samples]) for name in samples[0]}
    if isinstance(samples[0], tuple):
        return tuple(_stacked(list(column)) for column in zip(*samples, strict=True))
    if len(set(map(np.shape, samples))) > 1:
        raise ConfigError("The provider's samples differ in shape.\nPass a collate_fn that pads them.")
    return np.stack(samples)
