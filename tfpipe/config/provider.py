"""What a user's own dataset provider returns, as sources."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfpipe.config.splits import SPLITS, Mix, Mixes
from tfpipe.errors import ConfigError
from tfpipe.loader.arrays import Arrays
from tfpipe.ports import Port
from tfpipe.sources.blend import parts_of
from tfpipe.sources.source import Source
from tfpipe.tasks.task import Tensors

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


def mixes_of(datasets: Mapping[str, Any], has_sets: bool) -> tuple[str, Mixes]:
    """Returns the datasets' kind and their sources. With `has_sets`, validation is a list of them."""
    if not has_sets and _are_sources(datasets.get("validation")):
        raise ConfigError("provider returned several validation sets.\nSet multiple_validation_sets.")
    mixes: Mixes = {split: _mix(dataset, split) for split, dataset in datasets.items()}
    if has_sets and (sets := datasets.get("validation")) is not None:
        listed = sets if isinstance(sets, list) else [sets]
        mixes["validation"] = {number: _mix(each, "validation") for number, each in enumerate(listed)}
    found = {
        _KINDS.get(each.sources[0].holds, "pairs")
        for mix in mixes.values()
        for each in (mix.values() if isinstance(mix, dict) else [mix])
    }
    if len(found) != 1:
        raise ConfigError("provider must return some data, and the same kind for each split.")
    return found.pop(), mixes


def _are_sources(given: Any) -> bool:
    return isinstance(given, list) and any(isinstance(each, Source) for each in given[:1])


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

    holds, fields, is_opaque = "sample numbers", ("number",), True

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
class PassNumbers:
    """The task for `SampleNumbers`."""

    ports = (Port("number", "int64", (), "The sample's index"),)
    plan, axes, supervision = "fixed", (), ("number", "example_mask")
    fingerprint: ClassVar[dict[str, Any]] = {}

    def select(self, sources: Sequence[Source], keep_text: bool) -> Sequence[Source]:
        return sources

    def encode(self, records: Tensors) -> Tensors:
        return records


def collation(
    source: Source, collate_fn: Callable[[list[Any]], Any] | None
) -> Callable[[Arrays], Any] | None:
    """What turns a loader's batch into the user's, if anything must. `collate_fn` takes a list of samples."""
    if not isinstance(source, SampleNumbers):
        return collate_fn and (lambda batch: collate_fn(_rows(batch)))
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
