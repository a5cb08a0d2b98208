"""How settings become a reader and its task."""

from dataclasses import replace
from typing import Any

import keras

from tfpipe.decoding.answerer import Answerer
from tfpipe.models import AttentiveReader, BagOfWordsReader, ConditionalReader, SpanReader
from tfpipe.models.model import Model
from tfpipe.tasks.multiple_choice import MultipleChoice
from tfpipe.training.data import Data
from tfpipe.training.presets import READER
from tfpipe.training.recipe import Recipe
from tfpipe.training.settings import Settings

READERS = {
    "bow": BagOfWordsReader,
    "conditional": ConditionalReader,
    "attentive": AttentiveReader,
    "span": SpanReader,
}


class Answers(Recipe):
    subject, most_epochs = "answers", 30

    def __init__(self, corpus: Data, given: Settings, inherited: MultipleChoice | None) -> None:
        settings: Any = given.over(
            {name: value for name, value in READER.items() if name != "emb_dim" or not given.embeddings}
        )
        task = inherited or MultipleChoice.from_data(
            corpus.sample, max_size=settings.vocab_size, min_count=settings.min_word_count
        )
        self.task = replace(task, negatives=settings.negatives, max_support=settings.max_support)
        self.settings = settings.over({"model": "attentive" if task.choices else "span"})
        self.score = "val_f1" if self.settings.model == "span" else "val_accuracy"

    def model(self, embedding: keras.Layer | None) -> Model:
        given = self.settings.given
        options = {name: given[name] for name in ("emb_dim", "hidden_dim", "dropout") if name in given}
        return READERS[given["model"]](
            len(self.task.vocab), embedding=embedding, dtype=given["precision"], **options
        )

    def predictor(self, model: Any) -> Answerer:
        return Answerer(model, self.task)

    def task_options(self) -> dict[str, Any]:
        return self.task.options

    def sizes(self) -> str:
        kind = f"{len(self.task.labels):,} classes" if self.task.labels else "candidates of their own"
        return f"the {self.settings.model} reader, {'spans' if self.settings.model == 'span' else kind}"

    def validation_options(self) -> dict[str, Any]:
        return {"shuffle": False}  # So that every candidate counts.
