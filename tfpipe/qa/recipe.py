"""How settings become a reader and its task."""

import inspect
import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import keras

from tfpipe.core.errors import ConfigError
from tfpipe.data.stream import Stream
from tfpipe.qa.answerer import Answerer
from tfpipe.qa.choice_readers import AttentiveReader, BagOfWordsReader, ConditionalReader, WordByWordReader
from tfpipe.qa.multiple_choice import MultipleChoice
from tfpipe.qa.reader import Reader
from tfpipe.qa.span_reader import SpanReader
from tfpipe.training.corpus.corpus import Corpus
from tfpipe.training.model import Model
from tfpipe.training.run import Run
from tfpipe.training.scores import Evaluation
from tfpipe.training.settings import COMMON, VocabSettings
from tfpipe.training.vocab_recipe import VocabRecipe

_READERS: dict[str, type[Reader]] = {
    "bow": BagOfWordsReader,
    "conditional": ConditionalReader,
    "attentive": AttentiveReader,
    "word-by-word": WordByWordReader,
    "span": SpanReader,
}
_PRESET = COMMON | {
    "freeze_embeddings": False,
    "vocab_size": 50_000,
    "min_word_count": 1,
    "emb_dim": 64,
    "hidden_dim": 64,
    "dropout": 0.3,
    "learning_rate": 0.003,
    "negatives": 0,
    "whole_vocab": False,
    "highway": 0,
    "max_support": 2000,
    "scored_records": 10_000,
}


class Answers(VocabRecipe):
    task_type, length_flag, most_epochs = MultipleChoice, "--max-support", 30

    def __init__(
        self,
        corpus: Corpus,
        given: VocabSettings,
        inherited: MultipleChoice | None,
        reader: partial[Reader] | None,
    ) -> None:
        settings: Any = given.over(
            {name: value for name, value in _PRESET.items() if name != "emb_dim" or not given.embeddings}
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
        self._reader = reader or partial(_READERS[self.settings.model])
        self._finds_spans = issubclass(cast(type, self._reader.func), SpanReader)
        if task.whole_vocab and self._finds_spans:
            raise ConfigError("A span reader answers from the support. Leave --whole-vocab out.")
        self.score = "val_f1" if self._finds_spans else "val_accuracy"
        self.shown_scores = (
            ("val_exact_match", "val_f1") if self._finds_spans else ("val_accuracy", "val_macro_f1")
        )

    @classmethod
    def evaluate(cls, run: Run, source: Stream, limit: int | None, decoding: Mapping[str, Any]) -> Evaluation:
        return Answerer(*cls.load(run))._evaluate(list(itertools.islice(source, limit)))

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
        if self._finds_spans:
            kind = "spans"
        elif self.task.whole_vocab:
            kind = "every word a candidate"
        reader = self.settings.model or self._reader.func.__name__
        return f"vocabulary {len(self.task.vocab):,}, the {reader} reader, {kind}"

    def validation_options(self) -> dict[str, Any]:
        return {"shuffle": False}  # So that every candidate counts.


def own_reader(model: Any, settings: Collection[str]) -> partial[Reader]:
    """Checks a user's class, whose own arguments must not be among the `settings`."""
    reader = model if isinstance(model, partial) else None
    kind = reader.func if reader else model
    if not isinstance(kind, type) or not issubclass(kind, Reader):
        raise ConfigError(f"model is a name, or a subclass of ChoiceReader or SpanReader, not {model!r:.60}.")
    if keras.saving.get_registered_object(keras.saving.get_registered_name(kind)) is not kind:
        raise ConfigError(
            f"A saved {kind.__name__} could not be loaded again.\n"
            "Put @keras.saving.register_keras_serializable() above its class."
        )
    own = reader.keywords if reader else {}
    if wrong := sorted(own.keys() & set(settings)):
        raise ConfigError(f"{wrong[0]} is a setting of the run. Pass it to tfpipe.train itself.")
    try:
        inspect.signature(kind.__init__).bind("self", "vocab_size", **own)
    except TypeError as error:
        raise ConfigError(
            f"{kind.__name__}: {error}.\nPass functools.partial({kind.__name__}, ...)."
        ) from None
    return reader or partial(kind)
