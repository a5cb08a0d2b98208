"""From each split's sources to its loader."""

import itertools
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from tfpipe.config.loaders import ConfiguredLoader, Loaders
from tfpipe.config.provider import SampleNumbers, collation
from tfpipe.config.splits import Mix, Mixes
from tfpipe.config.training_keys import TrainingKeys
from tfpipe.errors import ConfigError, DataWarning
from tfpipe.sources.blend import blend
from tfpipe.sources.source import joined
from tfpipe.sources.tokens import TokenSource
from tfpipe.tasks.language_model import LanguageModel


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
            warnings.warn(
                f"dataloader_type: single ends after one pass of {train.steps_per_epoch:,} batches, before "
                f"the run's {train.train_iters:,}. For more passes, set dataloader_type: batch.",
                DataWarning,
                stacklevel=3,
            )
        return Loaders.of(loaders, self.training._replace(train_iters=train.train_iters))

    def _loader(self, split: str, mix: Mix) -> ConfiguredLoader:
        keys, task, training = self.keys, self.task, self.training
        is_whole = split != "train" and training.eval_iters is None
        if mix.weights:
            mix = Mix(list(itertools.compress(mix.sources, mix.weights)), list(filter(None, mix.weights)))
        if isinstance(task, LanguageModel):
            keeps_short = split == "validation" and not task.drop_last_partial_validation_sequence
            task = replace(task, drop_last_partial_validation_sequence=not keeps_short)
            samples = [task.samples(source) for source in mix.sources if isinstance(source, TokenSource)]
            mix = Mix(mix.sources, mix.weights or list(map(len, samples)))
            with ThreadPoolExecutor(keys["num_dataset_builder_threads"]) as pool:
                list(pool.map(lambda each: each.groups(not is_whole), samples))
        source = joined(mix.sources) if is_whole or len(mix.sources) == 1 else blend(*mix)
        options: dict[str, Any] = {"seed": keys["seed"], "rank": self.rank, "world_size": self.world_size}
        if keys["num_workers"] is not None:
            options["parallel_calls"] = max(1, keys["num_workers"])
        if split == "train":
            options |= self._training_options()
        elif is_whole:
            options |= {"batch_size": training.eval_batch_size, "shuffle": False}
        else:
            options |= {
                "batch_size": training.eval_batch_size,
                "epochs": None,
                "eval_iters": training.eval_iters,
            }
        if isinstance(source, SampleNumbers) and self.world_size > 1:
            # No filler row can stand for a user's sample.
            if split == "train" and not options["drop_remainder"]:
                raise ConfigError("Ranks cannot share a short batch of a provider's samples.\nSet drop_last.")
            options["drop_remainder"] = True
        return ConfiguredLoader(source, task, collate=collation(source, self.collate_fn), **options)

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
            "drop_remainder": keys["drop_last"],
            "sharding": "files"
            if kind == "cyclic" and keys["data_sharding"] and self.world_size > 1
            else "batch",
            "consumed_samples": self.consumed_samples,
            "train_iters": training.train_iters,
            "num_epochs": training.num_epochs,
        }
