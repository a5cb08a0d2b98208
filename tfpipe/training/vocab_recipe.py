"""The recipe of a model that has a `Vocab` of its own, and is saved as a `.keras` file."""

import zipfile
from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import keras

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.progress import console
from tfpipe.text.vocab import Vocab, restore, store
from tfpipe.training.callbacks.keep_best import KeepBest
from tfpipe.training.layers.neural_vocab import NeuralVocab
from tfpipe.training.model import Model
from tfpipe.training.recipe import Recipe
from tfpipe.training.run import Run

_MODEL = "model.keras"


class VocabRecipe(Recipe):
    task_type: ClassVar[Callable[..., Any]]

    @classmethod
    def load_task(cls, run: Run) -> Any:
        return run.call(cls.task_type, run.call(restore, run.folder, **run.vocab), **run.task)

    @classmethod
    def load(cls, run: Run) -> tuple[Any, Any]:
        model, task = _load_model(run), cls.load_task(run)
        if len(vocab := task.vocab) != model.vocab_size:
            cause = f"it gives {len(vocab):,} ids, but the model has {model.vocab_size:,}"
            raise DataError(run.folder / "vocab", cause, "Copy the file again.")
        return model, task

    @abstractmethod
    def model(self, embedding: keras.Layer | None) -> Model: ...

    @abstractmethod
    def task_options(self) -> dict[str, Any]:
        """Returns the JSON values that, with the vocabulary, make the task again."""

    def inherit(self, parent: Model, model: Model) -> None:
        model.set_weights(parent.get_weights())

    def build(self, parent: Model | None, resumed: Mapping[str, Any]) -> Model:
        if config := (parent.fingerprint if parent else resumed).get("the model's embedding"):
            embedding = NeuralVocab.from_config(config | {"dtype": self.settings.precision})
        else:
            embedding = _word_vectors(self.task.vocab, self.settings)
        model = self.model(embedding)
        if parent:
            self.inherit(parent, model)
        return model

    def keep_best(self, folder: Path, monitor: str | None, **options: Any) -> KeepBest:
        return KeepBest(folder / _MODEL, monitor, **options)

    def run_fields(self) -> dict[str, Any]:
        vocab = {"tokenizer": self.task.vocab.tokenizer, "convention": self.task.vocab.convention}
        return {"vocab": vocab, "task": self.task_options()}

    def store(self, folder: Path) -> None:
        store(self.task.vocab, folder)


def _word_vectors(vocab: Vocab, settings: Any) -> NeuralVocab | None:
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
    if not (path := run.folder / _MODEL).is_file():
        raise DataError(run.folder, f"it has no {_MODEL}", "Let `tfpipe train` finish an epoch first.")
    if not zipfile.is_zipfile(path):
        raise DataError(path, "it is cut short or damaged", "Copy the file again.")
    if run.reader and not keras.saving.get_registered_object(run.reader):
        raise ConfigError(
            f"The model of {run.folder} is your own {run.reader}.\n"
            "In Python, import that class, and then call tfpipe.Predictor.load."
        )
    try:
        return keras.saving.load_model(path.resolve(), compile=False)
    except Exception as error:  # Keras, h5py and zipfile each raise kinds of their own.
        cause = f"it does not load ({str(error).strip().splitlines()[-1]:.200})"
        raise DataError(path, cause, "Copy the file again.") from error
