"""Splits of records with their vocabulary: what `tfpipe.load` gives, and what a model is trained on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.data.source import Source
from tfpipe.files.kept import WEIGHT, Kinds, kept_fields
from tfpipe.loader.loader import Loader
from tfpipe.text.vocab import Vocab, restore
from tfpipe.training.corpus.manifest import Manifest
from tfpipe.training.corpus.options import LoadOptions


@dataclass(frozen=True)
class EpochSize:
    """What lies between two validations: a pass over the data, or of large shards a sample's worth."""

    records: int
    steps: int
    is_a_pass: bool
    steps_in_a_pass: Callable[
        [dict[str, int]], int
    ]  # Large shards are counted into that dict, unless it has them.

    def __str__(self) -> str:
        if self.is_a_pass:
            return f"{self.records:,} records, {self.steps:,} steps an epoch"
        return f"streamed shards, with a report every {self.steps:,} steps"


class Corpus(ABC):
    """What `tfpipe.load` returns. `corpus[split]` is the `Source` of that split.

    Example:
        ```python
        corpus = tfpipe.load("prepared")
        len(corpus["train"]), len(corpus.vocab)
        ```

    Attributes:
        splits: The names of its splits.
        task: What it was prepared for: "summarize", "lm" or "qa".
        eod_id: For "lm", the id that ends each document.
    """

    folder: Path
    splits: tuple[str, ...]
    task: str
    eod_id: int | None = None

    @property
    @abstractmethod
    def vocab(self) -> Vocab:
        """The vocabulary that was counted from the training split."""

    @property
    def vocab_size(self) -> int:
        """Its number of ids, also for a language model's tokenizer."""
        return len(self.vocab)

    @property
    def location(self) -> str:
        """Where it is, from any working directory."""
        return str(self.folder.resolve())

    @cached_property
    def sample(self) -> Source:
        """The training records that can be measured beforehand, by default all."""
        return self["train"]

    def epoch_size(self, loader: Loader, batch_size: int) -> EpochSize:
        steps = loader.steps_per_epoch or 0
        return EpochSize(len(loader.source) - loader.skipped, steps, True, lambda counted: steps)

    def __iter__(self) -> Iterator[str]:
        return iter(self.splits)

    def __getitem__(self, split: str) -> Source:
        if split not in self:
            raise ConfigError(
                f"{self.folder} has no {split!r} split, only {', '.join(map(repr, self.splits))}.\n"
                "Choose one of those, or give `tfpipe prepare` the other with --train, --val or --test."
            )
        source = self._open(split)
        source.name = f"the {split} split of {self.folder}"
        return source

    def _open(self, split: str) -> Source:
        raise NotImplementedError


class PreparedCorpus(Corpus):
    """A folder with a manifest. `kept` has the fields that were chosen from those that it keeps."""

    own_fields: tuple[str, ...] = ()  # Those that its records have in any case.

    def __init__(self, folder: Path, options: LoadOptions) -> None:
        self.folder, self.options, self.manifest = folder, options, Manifest.load(folder)
        self.splits, self.task = tuple(self.manifest.splits), self.manifest.task
        self.eod_id, self.kept = self.manifest.eod_id, self._choose_kept()

    @property
    def vocab_size(self) -> int:
        return self.manifest.vocab_size

    @cached_property
    def vocab(self) -> Vocab:
        if self.manifest.tokenizer in ("bytes", "hf"):
            raise ConfigError(
                f"The {self.manifest.tokenizer} tokenizer of {self.folder} has no Vocab.\n"
                "Use the corpus's vocab_size and eod_id."
            )
        for file in self.manifest.vocab_files:
            file.require(self.folder)
        return restore(self.folder, self.manifest.tokenizer)

    def _choose_kept(self) -> Kinds:
        """By default all that was prepared."""
        manifest, keep, weight_field = self.manifest, self.options.keep, self.options.weight_field
        names = {name: name for name in manifest.kept if keep is None or name == WEIGHT}
        names |= {field.key: field.key for field in kept_fields(keep, None, self.own_fields)}
        if weight_field not in (None, manifest.weight_field):
            names[WEIGHT] = str(weight_field)
        for key, name in names.items():
            kind, flag = manifest.kept.get(name), "--weight-field" if key == WEIGHT else "--keep"
            if kind is None:
                held = ", ".join(map(repr, manifest.kept)) or "none"
                cause = f"it was prepared without the field {name!r} (it keeps {held})"
                raise DataError(self.folder, cause, f"Run `tfpipe prepare` again, with {flag} {name}.")
            if key == WEIGHT and name != WEIGHT:
                cause = f"its field {name!r} was prepared as a kept field, and not checked as a weight"
                raise DataError(self.folder, cause, f"Run `tfpipe prepare` again, with {flag} {name}.")
        return {name: manifest.kept[name] for name in names}
