"""How settings become a reader and its task."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import keras

from tfpipe.decoding.answerer import Answerer
from tfpipe.errors import ConfigError
from tfpipe.models import AttentiveReader, BagOfWordsReader, ConditionalReader, SpanReader, WordByWordReader
from tfpipe.models.model import Model
from tfpipe.models.reader import Reader
from tfpipe.tasks.multiple_choice import MultipleChoice
from tfpipe.training.data import Data
from tfpipe.training.presets import READER
from tfpipe.training.recipe import Recipe
from tfpipe.training.settings import Settings

READERS: dict[str, type[Reader]] = {
    "bow": BagOfWordsReader,
    "conditional": ConditionalReader,
    "attentive": AttentiveReader,
    "word-by-word": WordByWordReader,
    "span": SpanReader,
}


class Answers(Recipe):
    subject, most_epochs = "answers", 30

    def __init__(
        self,
        corpus: Data,
        given: Settings,
        inherited: MultipleChoice | None,
        reader: partial[Reader] | None = None,
    ) -> None:
        """`reader` is a user's own class, in the place of the one that the settings name."""
        settings: Any = given.over(
            {name: value for name, value in READER.items() if name != "emb_dim" or not given.embeddings}
        )
        task = inherited or MultipleChoice.from_data(
            corpus.sample,
            max_size=settings.vocab_size,
            min_count=settings.min_word_count,
            whole_vocab=settings.whole_vocab,
        )
        self.task = replace(task, negatives=settings.negatives, max_support=settings.max_support)
        suitable = "attentive" if task.choices or task.whole_vocab else "span"
        self.settings = settings if reader else settings.over({"model": suitable})
        self._reader = reader or partial(READERS[self.settings.model])
        self._finds_spans = issubclass(cast(type, self._reader.func), SpanReader)
        if task.whole_vocab and self._finds_spans:
            raise ConfigError("A span reader answers from the support. Leave --whole-vocab out.")
        self.score = "val_f1" if self._finds_spans else "val_accuracy"

    def model(self, embedding: keras.Layer | None) -> Model:
        given = self.settings.given
        options = {name: given[name] for name in ("emb_dim", "hidden_dim", "dropout") if name in given}
        options |= {name: given[name] for name in ("highway", "whole_vocab") if given[name]}
        return self._reader(len(self.task.vocab), embedding=embedding, dtype=given["precision"], **options)

    def predictor(self, model: Any) -> Answerer:
        return Answerer(model, self.task)

    def task_options(self) -> dict[str, Any]:
        return self.task.options

    def sizes(self) -> str:
        kind = f"{len(self.task.labels):,} classes" if self.task.labels else "candidates of their own"
        kind = "spans" if self._finds_spans else "every word a candidate" if self.task.whole_vocab else kind
        return f"the {self.settings.model or self._reader.func.__name__} reader, {kind}"

    def validation_options(self) -> dict[str, Any]:
        return {"shuffle": False}  # So that every candidate counts.
