"""All that `api.py` knows of a task's folder.

A handler imports TensorFlow only inside its methods, so that the command line starts without it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any, ClassVar

from tfpipe.core.errors import ConfigError, DataError, Error
from tfpipe.core.storage import absolute, is_remote, local, without_secrets
from tfpipe.files.fields import Texts
from tfpipe.files.options import ReadOptions
from tfpipe.training.corpus.manifest import MANIFEST, PREPARE_FIRST, Manifest
from tfpipe.training.corpus.options import InspectOptions, LoadOptions, PrepareOptions, Splits
from tfpipe.training.run import Run
from tfpipe.training.settings import Settings

if TYPE_CHECKING:
    from tfpipe.data.source import Source
    from tfpipe.data.stream import Stream
    from tfpipe.training.corpus.corpus import Corpus
    from tfpipe.training.recipe import Recipe


class Handler(ABC):
    """Opens, prepares and describes one kind of data, and trains and runs its models.

    Attributes:
        task: Its name in `--task` and in a manifest.
        holds: The kind of record that its sources hold, as in `Stream.holds`.
        subject: What its models give.
        model_kind: What a message calls one of them.
        models: Their names in `--model`.
        settings: What `tfpipe train` takes for them.
    """

    task: ClassVar[str]
    holds: ClassVar[str]
    subject: ClassVar[str]
    model_kind: ClassVar[str] = "this data"
    models: ClassVar[tuple[str, ...]] = ()
    settings: ClassVar[type[Settings]] = Settings

    @abstractmethod
    def claims(self, data: Any, options: ReadOptions) -> bool:
        """Whether what `tfpipe.read` was given is of its kind."""

    def is_corpus(self, folder: Path) -> bool:
        return (folder / MANIFEST).exists()

    def is_config(self, path: Path) -> bool:
        """Whether it is a file of settings that `describe` takes."""
        return False

    @abstractmethod
    def open(self, data: Any, options: ReadOptions) -> "Source": ...

    def records(self, paths: Sequence[str], options: ReadOptions) -> Iterable[Texts]:
        """What `tfpipe cat` prints."""
        return self.open(paths, options)

    @abstractmethod
    def prepare(self, splits: Splits, out: Path, options: PrepareOptions) -> Manifest: ...

    def after_preparing(self, out: Path, manifest: Manifest) -> str:
        """What to do next."""
        return f"tfpipe train {quote(str(out))} --out RUN"

    @abstractmethod
    def load(self, folder: Path, options: LoadOptions) -> "Corpus": ...

    @abstractmethod
    def describe(self, paths: Sequence[str], options: InspectOptions) -> Any:
        """What `tfpipe inspect` prints: a dict of figures, or a dataclass."""

    def sources_to_describe(self, paths: Sequence[str], options: InspectOptions) -> list["Source"]:
        """Opens the splits of a folder, or else the files, for a `describe` that takes no further options."""
        if len(paths) == 1 and self.is_corpus(folder := local(paths[0])):
            options.require_only([], folder)
            corpus = self.load(folder, LoadOptions())
            return [corpus[split] for split in corpus]
        options.require_only(["read"], paths[0])
        return [self.open(paths, options.read)]

    def open_to_train(self, data: str, on_error: str, settings: Settings) -> "Corpus":
        """No field is kept, since a model needs none. Weights are."""
        return self.load(local(data), LoadOptions(on_error, (), settings.weight_field))

    def recipe(self) -> type["Recipe"]:
        """How its models are made, loaded and scored."""
        raise NotImplementedError

    def own_model(self, data: str, model: Any) -> partial[Any]:
        """Checks a user's own class of model."""
        raise self.mismatch(data, getattr(model, "__name__", f"{model!r:.60}"))

    def mismatch(self, data: str, model: str) -> Error:
        if not is_remote(data) and not local(data).exists():
            return DataError(data, "there is no such folder", PREPARE_FIRST)
        fix = "Change --model or --init-from, or choose the data with `tfpipe prepare --task`."
        name = without_secrets(absolute(data))
        return ConfigError(f"{name} is prepared for {self.subject}, which {model} does not give.\n{fix}")

    def own_run(self, run: Run) -> Run | None:
        """Returns a run of one of its models with the settings that an older one lacks, and else None."""
        return None

    def data_to_score(self, run: Run, split: str) -> str:
        """Returns the path that has a split of a run's own data."""
        if not local(run.data).exists():
            raise ConfigError(
                f"{run.folder} was trained on {run.data}, which is gone.\nSay where it is with --data."
            )
        return run.data

    def open_to_score(self, path: str, options: ReadOptions) -> "Stream":
        return self.open(path, options)

    def predictor(self, model: Any, task: Any, options: Mapping[str, Any]) -> Any:
        """Returns what takes the place of a `tfpipe.Predictor` for one of its models, and else None."""
        return None
