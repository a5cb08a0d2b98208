"""A run folder: `run.json`, `vocab`, `model.keras` and `logs/`."""

import inspect
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import keras

from tfpipe.errors import DataError
from tfpipe.models import PointerGenerator
from tfpipe.storage import atomic_folder, read_versioned, write_versioned
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.tokenizers import STORED_MODEL
from tfpipe.text.vocab import Vocab, restore, store

T = TypeVar("T")

_FORMAT_VERSION = 1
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

    def create(self, vocab: Vocab) -> None:
        stored = {name: value for name, value in asdict(self).items() if name != "folder"}
        with atomic_folder(self.folder) as draft:
            store(vocab, draft)
            write_versioned(draft / "run.json", _FORMAT_VERSION, stored)

    @property
    def model_path(self) -> Path:
        return self.folder / "model.keras"

    @property
    def logs_path(self) -> Path:
        return self.folder / "logs"

    def discard(self) -> None:
        """Empties the folder of a run that came to nothing, so that it can be used again."""
        shutil.rmtree(self.logs_path, ignore_errors=True)
        for name in ("run.json", "vocab", STORED_MODEL):
            (self.folder / name).unlink(missing_ok=True)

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
