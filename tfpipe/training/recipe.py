"""All that `Training` knows of a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from tfpipe.data.source import Source
from tfpipe.data.stream import Stream
from tfpipe.training.callbacks.keep_best import KeepBest
from tfpipe.training.checkpoints import State
from tfpipe.training.corpus.corpus import Corpus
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
        xla: Whether the step is compiled.
    """

    length_flag: ClassVar[str]
    settings: Any
    task: Any
    most_epochs: int
    score: str
    shown_scores: Sequence[str]
    xla = False

    @abstractmethod
    def __init__(self, corpus: Corpus, given: Any, inherited: Any, own_model: partial[Any] | None) -> None:
        """`inherited` is the task of a run whose model goes on, and `own_model` a user's class."""

    @classmethod
    @abstractmethod
    def load_task(cls, run: Run) -> Any: ...

    @classmethod
    @abstractmethod
    def load(cls, run: Run) -> tuple[Any, Any]:
        """Returns a run's model and its task."""

    @classmethod
    @abstractmethod
    def evaluate(cls, run: Run, source: Stream, limit: int | None, decoding: Mapping[str, Any]) -> Evaluation:
        """Scores a run on the first `limit` records."""

    @abstractmethod
    def build(self, parent: Any, resumed: Mapping[str, Any]) -> Model:
        """Makes the model, from any `parent` that `load` gave. `resumed` has a checkpoint's settings."""

    @abstractmethod
    def keep_best(self, folder: Path, monitor: str | None, **options: Any) -> KeepBest:
        """Returns the callback that saves the model in a run's folder."""

    @abstractmethod
    def predictor(self, model: Model) -> Any: ...

    @abstractmethod
    def run_fields(self) -> dict[str, Any]:
        """Returns the attributes of a `Run` that make the task again, and those of its baselines."""

    @abstractmethod
    def sizes(self) -> str:
        """Describes the task and the model, for the line that opens the training."""

    def store(self, folder: Path) -> None:
        """Writes any files that depend on the settings alone, such as those that `load_task` needs."""
        return

    def stages(self) -> list[tuple[int, Any]]:
        """The tasks that come before `task`, each with the step at which it ends."""
        return []

    def late_changes(self) -> dict[str, int]:
        """For each flag that changes the training in mid-run, the step after which it does."""
        return {}

    def fixed_settings(self) -> dict[str, Any]:
        """Those that a checkpoint must share, beyond what the loader and the model say."""
        return {}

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
