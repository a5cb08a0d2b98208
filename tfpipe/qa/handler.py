"""How `api.py` reaches questions, and the settings that are the readers' own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfpipe.core.checks import Flag, Natural, Positive
from tfpipe.core.errors import ConfigError
from tfpipe.files.options import ReadOptions
from tfpipe.qa.jack import holds_questions
from tfpipe.training.corpus.manifest import Manifest
from tfpipe.training.corpus.options import InspectOptions, LoadOptions, PrepareOptions, Splits
from tfpipe.training.handler import Handler
from tfpipe.training.run import Run
from tfpipe.training.settings import VocabSettings, setting

if TYPE_CHECKING:
    from tfpipe.data.source import Source
    from tfpipe.training.corpus.corpus import Corpus
    from tfpipe.training.recipe import Recipe


@dataclass(frozen=True)
class ReaderSettings(VocabSettings):
    negatives: Natural | None = setting("If not 0, train on only this many wrong candidates.")
    whole_vocab: Flag | None = setting("Make every word a candidate.", "shape")
    highway: Natural | None = setting("The highway layers over the embeddings.", "shape")
    max_support: Positive | None = setting("The tokens kept of a question's passages.")


class QuestionHandler(Handler):
    task, holds, subject = "qa", "questions", "answers"
    model_kind = "a reader"
    models, settings = ("bow", "conditional", "attentive", "word-by-word", "span"), ReaderSettings

    def claims(self, data: Any, options: ReadOptions) -> bool:
        return holds_questions(data, options)

    def open(self, data: Any, options: ReadOptions) -> "Source":
        from tfpipe.qa.source import read_questions

        return read_questions(data, options)

    def prepare(self, splits: Splits, out: Path, options: PrepareOptions) -> Manifest:
        from tfpipe.qa.prepare import QuestionPreparation

        return QuestionPreparation(splits, options).run(out)

    def load(self, folder: Path, options: LoadOptions) -> "Corpus":
        from tfpipe.qa.source import QuestionCorpus

        return QuestionCorpus(folder, options)

    def describe(self, paths: Sequence[str], options: InspectOptions) -> dict[str, Any]:
        from tfpipe.qa.source import describe_questions

        return {
            source.name: describe_questions(source) for source in self.sources_to_describe(paths, options)
        }

    def recipe(self) -> type["Recipe"]:
        from tfpipe.qa.recipe import Answers

        return Answers

    def own_model(self, data: str, model: Any) -> partial[Any]:
        from tfpipe.qa.recipe import own_reader

        return own_reader(model, vars(ReaderSettings()))

    def own_run(self, run: Run) -> Run | None:
        if not run.reader and run.training.get("model") not in self.models:
            return None
        return replace(run, training={"clip_value": 0.0, "highway": 0, "whole_vocab": False} | run.training)

    def predictor(self, model: Any, task: Any, options: Mapping[str, Any]) -> Any:
        from tfpipe.qa.answerer import Answerer
        from tfpipe.qa.multiple_choice import MultipleChoice
        from tfpipe.qa.reader import Reader
        from tfpipe.training.model import Model

        if not (
            isinstance(model, Reader) or (isinstance(task, MultipleChoice) and not isinstance(model, Model))
        ):
            return None
        if wrong := sorted(options.keys() - {"batch_size", "max_span"}):
            raise ConfigError(f"{wrong[0]} is not for a reader, which takes batch_size and max_span.")
        return Answerer(model, task, **options)
