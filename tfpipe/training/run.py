"""A run folder: `run.json`, `checkpoints/`, `logs/`, and the best model as its recipe saves it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.storage import local, locked, read_versioned, require_unused, write_versioned
from tfpipe.training.checkpoints import Checkpoints

T = TypeVar("T")

_FORMAT_VERSION = 7
_CHECKPOINTS = "checkpoints"
_FIX = "Give the whole folder that `tfpipe train --out` wrote."


@dataclass(frozen=True)
class Run:
    """A run folder. All its attributes but `folder` are stored in `run.json`.

    Attributes:
        data: The absolute path of the folder or the shards that it was trained on.
        task: Arguments of the task.
        decoding: Arguments of `Predictor`.
        training: Every setting of `tfpipe train`.
        vocab: Arguments of `Vocab.load`, if the model has one.
        lead_sentences: The length of the lead baseline.
        fixed_summary: What the baseline that ignores the input writes.
        reader: The name under which Keras knows the model's class, if that is a user's own.
        counted: The usable records of streamed data, by its fingerprint, so that they are counted only once.
    """

    folder: Path
    data: str
    task: dict[str, Any]
    decoding: dict[str, Any]
    training: dict[str, Any]
    vocab: dict[str, Any] = field(default_factory=dict)
    lead_sentences: int = 0
    fixed_summary: str | None = None
    reader: str | None = None
    counted: dict[str, int] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path) -> "Run":
        return cls.read(local(folder) / "run.json")

    @classmethod
    def read(cls, path: Path) -> "Run":
        return read_versioned(path, _FORMAT_VERSION, cls, _FIX, folder=path.parent)

    def save(self) -> None:
        stored = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_versioned(self.folder / "run.json", _FORMAT_VERSION, stored)

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / _CHECKPOINTS)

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


def is_run(folder: Path) -> bool:
    return (folder / "run.json").is_file()


def require_trainable(folder: Path) -> None:
    if not is_run(folder):
        require_unused(folder, "Give another --out. To resume a run, give its folder.")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps other jobs out of a new folder, or of a run that can be resumed."""
    require_trainable(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(
            folder / ".tfpipe-train.lock",
            f"Another job is training {folder}.\nStop it, or give another --out.",
        ):
            if any(folder.glob("model*")) and not Checkpoints(folder / _CHECKPOINTS).paths:
                raise ConfigError(
                    f"{folder} has a model, but no checkpoint to resume from.\nGive another --out."
                )
            for draft in filter(Path.is_file, folder.glob(".*.partial*")):  # Of a job that was killed.
                draft.unlink()
            yield
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
