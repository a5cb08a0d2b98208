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
from tfpipe.models import PointerGenerator
from tfpipe.runs.checkpoints import Checkpoints
from tfpipe.storage import locked, read_versioned, require_unused, write_versioned
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.vocab import Vocab, restore, store

T = TypeVar("T")

_FORMAT_VERSION = 1
_CHECKPOINTS = "checkpoints"
_FIX = "Give the whole folder that `tfpipe train --out` wrote."


@dataclass(frozen=True)
class Run:
    """All but `folder` is stored in `run.json`.

    Attributes:
        data: The absolute path of what it was trained on.
        vocab: Arguments of `Vocab.load`.
        task: Arguments of `Summarize`.
        decoding: Arguments of `Predictor`.
        lead_sentences: The length of the lead baseline.
        training: How it was trained.
    """

    folder: Path
    data: str
    vocab: dict[str, Any]
    task: dict[str, Any]
    decoding: dict[str, Any]
    lead_sentences: int
    training: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "Run":
        return read_versioned(
            folder / "run.json", _FORMAT_VERSION, lambda stored: cls(folder, **stored), _FIX
        )

    def begin(self, vocab: Vocab) -> None:
        """A run that is resumed keeps its decoding settings, which people edit."""
        stored = {name: value for name, value in asdict(self).items() if name != "folder"}
        if self.checkpoints.paths:
            stored["decoding"] = Run.open(self.folder).decoding
        write_versioned(self.folder / "run.json", _FORMAT_VERSION, stored)
        store(vocab, self.folder)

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
        """Calls with settings from `run.json`, which people edit."""
        try:
            inspect.signature(function).bind(*args, **settings)
        except TypeError as error:
            raise DataError(
                self.folder / "run.json", f"a setting is unknown ({error})", "Check its name."
            ) from None
        return function(*args, **settings)

    def load(self) -> tuple[PointerGenerator, Summarize]:
        model, vocab = self._load_model(), self.call(restore, self.folder, **self.vocab)
        if len(vocab) != model.vocab_size:
            cause = f"it gives {len(vocab):,} ids, but the model has {model.vocab_size:,}"
            raise DataError(self.folder / "vocab", cause, "Copy the file again.")
        return model, self.call(Summarize, vocab, **self.task)

    def _load_model(self) -> PointerGenerator:
        if not self.model_path.is_file():
            raise DataError(self.folder, "it has no model.keras", "Let `tfpipe train` finish an epoch first.")
        if not zipfile.is_zipfile(self.model_path):
            raise DataError(self.model_path, "it is cut short or damaged", "Copy the file again.")
        try:
            return keras.saving.load_model(self.model_path.resolve(), compile=False)
        except Exception as error:  # Keras, h5py and zipfile each raise kinds of their own.
            cause = f"it does not load ({str(error).strip().splitlines()[-1]:.200})"
            raise DataError(self.model_path, cause, "Copy the file again.") from error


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
