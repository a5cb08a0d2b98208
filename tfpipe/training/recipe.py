"""All that `Training` knows of a kind of model."""

import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import keras

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.progress import console
from tfpipe.data.source import Source
from tfpipe.data.stream import Stream
from tfpipe.text.vocab import Vocab, restore
from tfpipe.training.checkpoints import State
from tfpipe.training.corpus.corpus import Corpus
from tfpipe.training.layers.neural_vocab import NeuralVocab
from tfpipe.training.model import Model
from tfpipe.training.run import Run
from tfpipe.training.scores import Evaluation


class Recipe(ABC):
    """Makes a task and a model of a corpus and some settings.

    Attributes:
        settings: The given ones, with the rest filled in.
        most_epochs: The limit when none is given.
        score: The key in `logs` to choose a model by.
        shown_scores: The keys in `logs` to print after each epoch.
        length_flag: The flag that shortens the model's input.
        lead_sentences: The length of a lead baseline.
        xla: Whether the step is compiled.
    """

    task_type: ClassVar[Callable[..., Any]]
    length_flag: ClassVar[str]
    settings: Any
    task: Any
    most_epochs: int
    score: str
    shown_scores: Sequence[str]
    lead_sentences = 0
    xla = False

    @abstractmethod
    def __init__(self, corpus: Corpus, given: Any, inherited: Any, own_model: partial[Any] | None) -> None:
        """`inherited` is the task of a run whose model goes on, and `own_model` a user's class."""

    @classmethod
    def load_task(cls, run: Run) -> Any:
        return run.call(cls.task_type, run.call(restore, run.folder, **run.vocab), **run.task)

    @classmethod
    def load(cls, run: Run) -> tuple[Any, Any]:
        """Returns a run's model and its task."""
        model, task = _load_model(run), cls.load_task(run)
        if len(vocab := task.vocab) != model.vocab_size:
            cause = f"it gives {len(vocab):,} ids, but the model has {model.vocab_size:,}"
            raise DataError(run.folder / "vocab", cause, "Copy the file again.")
        return model, task

    @classmethod
    @abstractmethod
    def evaluate(cls, run: Run, source: Stream, limit: int | None, decoding: Mapping[str, Any]) -> Evaluation:
        """Scores a run on the first `limit` records."""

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

    def late_changes(self) -> dict[str, int]:
        """For each flag that changes the training in mid-run, the step after which it does."""
        return {}

    def fixed_settings(self) -> dict[str, Any]:
        """Those that a checkpoint must share, beyond what the loader and the model say."""
        return {}

    def inherit(self, parent: Model, model: Model) -> None:
        model.set_weights(parent.get_weights())

    def adapt(self, state: State, model: Model) -> None:
        """Changes a checkpoint from before one of the `late_changes`, so that it fits `model`."""
        return

    def notes(self) -> list[str]:
        """What a user should hear when a run begins."""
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


def _load_model(run: Run) -> Model:
    if not run.model_path.is_file():
        raise DataError(run.folder, "it has no model.keras", "Let `tfpipe train` finish an epoch first.")
    if not zipfile.is_zipfile(run.model_path):
        raise DataError(run.model_path, "it is cut short or damaged", "Copy the file again.")
    if run.reader and not keras.saving.get_registered_object(run.reader):
        raise ConfigError(
            f"The model of {run.folder} is your own {run.reader}.\n"
            "In Python, import that class, and then call tfpipe.Predictor.load."
        )
    try:
        return keras.saving.load_model(run.model_path.resolve(), compile=False)
    except Exception as error:  # Keras, h5py and zipfile each raise kinds of their own.
        cause = f"it does not load ({str(error).strip().splitlines()[-1]:.200})"
        raise DataError(run.model_path, cause, "Copy the file again.") from error
