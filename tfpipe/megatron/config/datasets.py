"""The dataset that Megatron builds for a split: how many samples of each source, and their blend."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfpipe.core.storage import local
from tfpipe.data.source import Source, leaves
from tfpipe.megatron.config.splits import Mix
from tfpipe.megatron.gpt_blend import MegatronBlend, normalised
from tfpipe.megatron.gpt_samples import MegatronSamples
from tfpipe.megatron.language_model import LanguageModel
from tfpipe.megatron.tokens import TokenSource


@dataclass(frozen=True)
class Datasets:
    keys: Mapping[str, Any]
    task: Any

    @property
    def cache(self) -> Path | None:
        return self.keys["path_to_cache"] and local(self.keys["path_to_cache"])

    def one_pass(self, mix: Mix) -> list[Source]:
        """The samples of each source."""
        return list(self.task.select(mix.sources, False))

    def build(self, mix: Mix, one_pass: list[Source], wanted: int | None) -> Source:
        """`wanted` is the number of samples that the run takes, if that is known."""
        if mix.weights is None and len(one_pass) == 1:
            return self._part(mix.sources[0], one_pass[0], wanted)
        total, weights = sum(map(len, one_pass)), mix.weights
        sizes: list[int | None] = [None] * len(one_pass)
        if weights is not None:
            weights = normalised(weights).tolist()
            targets = [math.ceil((wanted or total) * weight) for weight in weights]
            sizes = [math.ceil(target * (1 + self.keys["mid_level_dataset_surplus"])) for target in targets]
            total = sum(targets)
        elif wanted:
            total, weights = min(wanted, total), list(map(len, one_pass))
        with ThreadPoolExecutor(self.keys["num_dataset_builder_threads"]) as pool:
            parts = list(pool.map(self._part, mix.sources, one_pass, sizes))
        return MegatronBlend(parts, weights, total, self.cache)

    def _part(self, source: Source, one_pass: Source, wanted: int | None) -> Source:
        if not isinstance(self.task, LanguageModel):
            return one_pass
        if isinstance(source, TokenSource):
            return MegatronSamples(self.task.samples(source), wanted, self.keys["seed"])
        several = Mix(list(leaves(source)))  # A provider may return several prefixes as one source.
        return self.build(several, self.one_pass(several), None)
