"""A run folder: `run.json`, `vocab`, `model.keras`, `checkpoints/` and `logs/`."""

import inspect
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import keras

from tfpipe.errors import ConfigError, DataError
from tfpipe.models.model import Model
from tfpipe.runs.checkpoints import Checkpoints
from tfpipe.storage import local, locked, read_versioned, require_unused, write_versioned
from tfpipe.tasks.multiple_choice import MultipleChoice
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.vocab import Vocab, restore, store

T = TypeVar("T")

_FORMAT_VERSION = 5
_CHECKPOINTS = "checkpoints"
_FIX = "Give the whole folder that `tfpipe train --out` wrote."


@dataclass(frozen=True)
class Run:
    """A run folder. All its attributes but `folder` are stored in `run.json`.

    Attributes:
        data: The absolute path of the folder or the shards that it was trained on.
        vocab: Arguments of `Vocab.load`.
        task: Arguments of the task.
        decoding: Arguments of `Predictor`.
        lead_sentences: The length of the lead baseline.
        training: Every setting of `tfpipe train`.
        reader: The name under which Keras knows the model's class, if that is a user's own.
    """

    folder: Path
    data: str
    vocab: dict[str, Any]
    task: dict[str, Any]
    decoding: dict[str, Any]
    lead_sentences: int
    training: dict[str, Any]
    reader: str | None = None

    @classmethod
    def open(cls, folder: Path) -> "Run":
        return cls.read(local(folder) / "run.json")

    @classmethod
    def read(cls, path: Path) -> "Run":
        return read_versioned(
            path, _FORMAT_VERSION, lambda stored: cls(path.parent, **_upgraded(stored)), _FIX
        )

    def begin(self, vocab: Vocab) -> None:
        stored = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_versioned(self.folder / "run.json", _FORMAT_VERSION, stored)
        store(vocab, self.folder)

    @property
    def subject(self) -> str:
        return "summaries" if self.training["model"] == "pointer-generator" else "answers"

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / _CHECKPOINTS)

    @property
    def model_path(self) -> Path:
        return self.folder / "model.keras"

    @property
    def logs_path(self) -> Path:
        return self.folder / "logs"

    def call(self, function: Callable[..., T], *args: Any, **settings: Any) -> T:
        self.check_names(function, *args, **settings)
        return function(*args, **settings)

    def check_names(self, function: Callable[..., Any], *args: Any, **settings: Any) -> None:
        """Refuses settings that `function` does not take, since people edit `run.json`."""
        try:
            inspect.signature(function).bind(*args, **settings)
        except TypeError as error:
            raise DataError(
                self.folder / "run.json", f"a setting is unknown ({error})", "Check its name."
            ) from None

    def load_task(self) -> Any:
        return self.call(
            Summarize if self.subject == "summaries" else MultipleChoice,
            self.call(restore, self.folder, **self.vocab),
            **self.task,
        )

    def load(self) -> tuple[Any, Any]:
        model, task = self._load_model(), self.load_task()
        if len(vocab := task.vocab) != model.vocab_size:
            cause = f"it gives {len(vocab):,} ids, but the model has {model.vocab_size:,}"
            raise DataError(self.folder / "vocab", cause, "Copy the file again.")
        return model, task

    def _load_model(self) -> Model:
        if not self.model_path.is_file():
            raise DataError(self.folder, "it has no model.keras", "Let `tfpipe train` finish an epoch first.")
        if not zipfile.is_zipfile(self.model_path):
            raise DataError(self.model_path, "it is cut short or damaged", "Copy the file again.")
        if self.reader and not keras.saving.get_registered_object(self.reader):
            raise ConfigError(
                f"The model of {self.folder} is your own {self.reader}.\n"
                "In Python, import that class, and then call tfpipe.Predictor.load."
            )
        try:
            return keras.saving.load_model(self.model_path.resolve(), compile=False)
        except Exception as error:  # Keras, h5py and zipfile each raise kinds of their own.
            cause = f"it does not load ({str(error).strip().splitlines()[-1]:.200})"
            raise DataError(self.model_path, cause, "Copy the file again.") from error


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Fills in the settings that an older run lacks, which must not follow today's preset."""
    if "model" not in stored["training"]:
        stored = _from_version_1(stored)
    is_summariser = stored["training"]["model"] == "pointer-generator"
    absent = {"cues": False, "salience": False} if is_summariser else {"highway": 0, "whole_vocab": False}
    return stored | {"training": {"clip_value": 0.0} | absent | stored["training"]}


def _from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Spells out the preset that a run of version 1 named, as it was then."""
    training = stored["training"]
    meant = {
        "small": {"vocab_size": 5000, "min_word_count": 10, "emb_dim": 96, "hidden_dim": 96, "dropout": 0.3},
        "paper": {
            "vocab_size": 50_000,
            "min_word_count": 0,
            "emb_dim": 128,
            "hidden_dim": 256,
            "dropout": 0.0,
        },
    }
    settings = {
        **training,
        **stored["task"],
        **meant[training["preset"]],
        "model": "pointer-generator",
        "optimizer": training["optimizer"]["class_name"].lower(),
        "learning_rate": training["optimizer"]["config"]["learning_rate"],
        "average_weights": training["preset"] == "small",
        "clip_norm": 2.0,
        "keep_best": "loss",
        "pointer": True,
        **dict.fromkeys(("warmup_steps", "word_dropout", "label_smoothing", "weight_decay"), 0),
        "precision": "float32",
        "accumulate": 1,
        **dict.fromkeys(("coverage", "tie_embeddings", "xla", "freeze_embeddings"), False),
        **dict.fromkeys(("grow_at", "init_from", "embeddings")),
    }
    return stored | {
        "training": settings,
        "decoding": {"consensus": False, "no_repeat_ngram": 0} | stored["decoding"],
    }


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps other jobs out of a new folder, or of a run that can be resumed."""
    if not (folder / "run.json").is_file():
        require_unused(folder, "Give another --out. To resume a run, give its folder.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(
            folder / ".tfpipe-train.lock",
            f"Another job is training {folder}.\nStop it, or give another --out.",
        ):
            if (folder / "model.keras").exists() and not Checkpoints(folder / _CHECKPOINTS).paths:
                raise ConfigError(
                    f"{folder} has a model, but no checkpoint to resume from.\nGive another --out."
                )
            for draft in folder.glob(".*.partial*"):  # Of a job that was killed.
                draft.unlink()
            yield
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
