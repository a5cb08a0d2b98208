"""What the recipes of all summarisers share: a sample of the data, the baselines, and how they are scored."""

import itertools
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from tfpipe.data.selection import keep_usable
from tfpipe.data.source import Source
from tfpipe.data.stream import Stream
from tfpipe.summarize.baselines import Baselines
from tfpipe.summarize.decoding.base import BasePredictor
from tfpipe.summarize.presets import even_sample
from tfpipe.training.corpus.corpus import Corpus
from tfpipe.training.recipe import Recipe
from tfpipe.training.run import Run
from tfpipe.training.scores import Evaluation

_VALIDATION_BEAMS = 4  # More would take longer than a small epoch does.


class PairRecipe(Recipe):
    length_flag = "--max-enc-steps"
    score, shown_scores = "val_rouge", ("val_rouge1", "val_rouge2", "val_rougeL")

    def __init__(self, corpus: Corpus) -> None:
        self.sample = even_sample(corpus.sample)
        self.baselines = Baselines.of_training(self.sampled("abstract"))

    @classmethod
    @abstractmethod
    def predictor_to_score(cls, run: Run, decoding: Mapping[str, Any]) -> BasePredictor: ...

    @classmethod
    def evaluate(cls, run: Run, source: Stream, limit: int | None, decoding: Mapping[str, Any]) -> Evaluation:
        predictor = cls.predictor_to_score(run, decoding)
        usable = keep_usable(source, predictor.task.usable, predictor.task.unusable)
        baselines = Baselines(run.lead_sentences, run.fixed_summary)
        return predictor.beside(baselines)._evaluate(list(itertools.islice(usable, limit)))

    @property
    def validation_decoding(self) -> dict[str, Any]:
        return self.settings.of_kind("decoding") | {"beams": min(self.settings.beams, _VALIDATION_BEAMS)}

    def sampled(self, field: str) -> list[str]:
        return [text.decode() for text in self.sample[field].numpy()]

    def scored(self, source: Source) -> Source:
        return keep_usable(source, self.task.usable, self.task.unusable)
