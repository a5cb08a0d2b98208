"""All that `Training` knows of a kind of model."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import keras

from tfpipe.errors import ConfigError
from tfpipe.layers.neural_vocab import NeuralVocab
from tfpipe.models.model import Model
from tfpipe.progress import console
from tfpipe.sources.source import Source
from tfpipe.text.vocab import Vocab
from tfpipe.training.data import Data
from tfpipe.training.settings import Settings


class Recipe(ABC):
    """Makes a task and a model of a corpus and some settings.

    Attributes:
        settings: The given ones, with the rest filled in.
        most_epochs: The limit when none is given.
        score: The key in `logs` to choose a model by.
        lead_sentences: The length of a lead baseline.
    """

    subject: ClassVar[str]
    settings: Any
    task: Any
    most_epochs: int
    score: str
    lead_sentences = 0

    @abstractmethod
    def __init__(self, corpus: Data, given: Settings, inherited: Any) -> None:
        """`inherited` is the task of a run whose model goes on, or None."""

    @abstractmethod
    def model(self, embedding: keras.Layer | None) -> Model: ...

    @abstractmethod
    def predictor(self, model: Model) -> Any: ...

    @abstractmethod
    def task_options(self) -> dict[str, Any]:
        """Returns the JSON values that, with the vocabulary, make the task again."""

    @abstractmethod
    def sizes(self) -> str:
        """Describes the task and the model, for the line that opens the training."""

    def stages(self) -> list[tuple[int, Any]]:
        """The tasks that come before `task`, each with the step at which it ends."""
        return []

    def validation_options(self) -> dict[str, Any]:
        """Returns further arguments for the validation split's `Loader`."""
        return {}

    def scored(self, source: Source) -> Source:
        """The records that a predictor is judged on."""
        return source


def pretrained(vocab: Vocab, settings: Any) -> NeuralVocab | None:
    if settings.embeddings is None:
        if settings.freeze_embeddings:
            raise ConfigError("--freeze-embeddings needs --embeddings FILE.")
        return None
    layer = NeuralVocab.load(
        settings.embeddings,
        vocab,
        freeze=settings.freeze_embeddings,
        project_to=settings.emb_dim,
        dtype=settings.precision,
    )
    console.print(f"{settings.embeddings} has {layer.covered:,} of the {len(vocab.words):,} words.")
    return layer
