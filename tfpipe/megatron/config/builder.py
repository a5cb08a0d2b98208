"""From each split's sources to its loader."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tfpipe.core.errors import ConfigError
from tfpipe.data.blend import blend
from tfpipe.data.source import Source, joined
from tfpipe.megatron.config.datasets import Datasets
from tfpipe.megatron.config.loaders import ConfiguredLoader, Loaders
from tfpipe.megatron.config.provider import SampleNumbers, collation
from tfpipe.megatron.config.splits import SPLITS, Mix, Mixes
from tfpipe.megatron.config.training_keys import TrainingKeys
from tfpipe.megatron.language_model import LanguageModel
from tfpipe.megatron.sampler import MegatronSampler


@dataclass(frozen=True)
class Builder:
    keys: Mapping[str, Any]
    training: TrainingKeys
    task: Any
    rank: int
    world_size: int
    consumed_samples: int
    collate_fn: Callable[[list[Any]], Any] | None

    def loaders(self, mixes: Mixes) -> Loaders:
        if self.training.batch_size is None:
            raise ConfigError(
                "The batch size is missing.\nPass batch_size, or set global_batch_size under train."
            )
        loaders: dict[str, Any] = {}
        for split, mix in mixes.items():
            if self.training.uses(split) and isinstance(mix, Mix):
                loaders[split] = self._loader(split, mix)
            elif self.training.uses(split) and isinstance(mix, dict):
                loaders[split] = self.training.named({name: self._loader(split, mix[name]) for name in mix})
        if (train := loaders.get("train")) is None:
            return Loaders.of(loaders, self.training)
        if train.epochs and (train.train_iters or 0) > train.steps_per_epoch:
            raise ConfigError(
                f"dataloader_type: single ends after one pass of {train.steps_per_epoch:,} batches, before "
                f"the run's {train.train_iters:,}.\nFor more passes, set dataloader_type: batch."
            )
        return Loaders.of(loaders, self.training._replace(train_iters=train.train_iters))

    def _loader(self, split: str, mix: Mix) -> ConfiguredLoader:
        if mix.weights:
            mix = Mix(list(itertools.compress(mix.sources, mix.weights)), list(filter(None, mix.weights)))
        if is_whole := self._is_whole(split):
            mix = Mix(mix.sources)
        datasets = Datasets(self.keys, self._task(split))
        one_pass, options = datasets.one_pass(mix), self._options(split, mix)
        samples, is_pretraining = list(map(len, one_pass)), isinstance(self.task, LanguageModel)
        if is_pretraining or (self.keys["dataloader_type"] and not is_whole):
            dataset = datasets.build(mix, one_pass, None if is_whole else self._wanted(split))
            options |= self._megatrons_order(split, dataset, datasets.cache)
        if is_whole or len(mix.sources) == 1:
            source, samples = joined(mix.sources), [sum(samples)]
        else:
            source = blend(mix.sources, mix.weights or (samples if is_pretraining else None))
        collate = collation(source, self.collate_fn)
        return ConfiguredLoader(source, datasets.task, samples=samples, collate=collate, **options)

    def _is_whole(self, split: str) -> bool:
        """Whether it is evaluated on each of its samples once."""
        return split != "train" and self.training.eval_iters is None

    def _task(self, split: str) -> Any:
        if isinstance(self.task, LanguageModel) and split != "validation":
            return replace(self.task, drop_last_partial_validation_sequence=True)
        return self.task

    def _options(self, split: str, mix: Mix) -> dict[str, Any]:
        keys, training = self.keys, self.training
        options: dict[str, Any] = {"seed": keys["seed"], "rank": self.rank, "world_size": self.world_size}
        if keys["num_workers"] is not None:
            options["parallel_calls"] = max(1, keys["num_workers"])
        if split == "train":
            options |= self._training_options()
        elif self._is_whole(split):
            options |= {"batch_size": training.eval_batch_size, "shuffle": False}
        else:
            options |= {
                "batch_size": training.eval_batch_size,
                "epochs": None,
                "eval_iters": training.eval_iters,
            }
        if isinstance(mix.sources[0], SampleNumbers) and self.world_size > 1:
            # No filler row can stand for a user's sample.
            if split == "train" and not keys["drop_last"]:
                raise ConfigError("Ranks cannot share a short batch of a provider's samples.\nSet drop_last.")
            options["drop_remainder"] = True
        return options

    def _megatrons_order(self, split: str, dataset: Source, cache: Path | None) -> dict[str, Any]:
        kind = "single" if self._is_whole(split) else self.keys["dataloader_type"] or "single"
        micro = self.training.micro_batch_size if split == "train" else self.training.eval_micro_batch_size
        has_shares = kind == "cyclic" and self.keys["data_sharding"]
        return {
            "sampler": partial(MegatronSampler, dataset, kind, micro, has_shares, cache),
            "sharding": "files" if has_shares and self.world_size > 1 else "batch",
        }

    def _wanted(self, split: str) -> int | None:
        training = self.training
        wanted = training.num_samples[SPLITS.index(split)]
        return wanted if split == "train" else wanted or training.num_samples[-1]

    def _training_options(self) -> dict[str, Any]:
        keys, training, kind = self.keys, self.training, self.keys["dataloader_type"]
        has_length = training.train_iters is not None or training.num_epochs
        # Bridge's pretraining dataset holds as many epochs as the run needs, so its single pass spans them.
        repeats = kind in ("cyclic", "batch") or (
            has_length and (not kind or isinstance(self.task, LanguageModel))
        )
        return {
            "batch_size": training.batch_size,
            "epochs": None if repeats else 1,
            "drop_remainder": keys["drop_last"] and not training.num_epochs,  # Bridge counts the short batch.
            "consumed_samples": self.consumed_samples,
            "train_iters": training.train_iters,
            "num_epochs": training.num_epochs,
        }
