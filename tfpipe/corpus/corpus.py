"""`tfpipe.load`: a folder of splits with their vocabulary."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

from tfpipe.corpus.id_files import indexed_shards, open_ids, upgrade_advice
from tfpipe.corpus.manifest import MANIFEST, Manifest, Split, Stored
from tfpipe.errors import ConfigError, DataError, DataWarning, SkippedRecordsWarning
from tfpipe.fields import summary_fields
from tfpipe.formats.example import Schema
from tfpipe.formats.kept import WEIGHT, kept_arguments, kept_fields, kept_names
from tfpipe.formats.scan import ReadOptions
from tfpipe.formats.tfrecord import payloads_if_undamaged
from tfpipe.sources.indexed import IndexedSource, own_files
from tfpipe.sources.prepared import PreparedSource
from tfpipe.sources.questions import QuestionSource
from tfpipe.sources.read import read
from tfpipe.sources.source import Source
from tfpipe.sources.stored_ids import StoredIds
from tfpipe.sources.tokens import TokenSource
from tfpipe.storage import PathLike, local, rejection_reason
from tfpipe.text.sentences import CAPITAL_MARK
from tfpipe.text.vocab import Vocab, restore

SPLITS = ("train", "val", "test")

_SAMPLED_RECORDS = 100


class Corpus:
    """What `tfpipe.load` returns. `corpus[split]` is the `Source` of that split.

    Example:
        ```python
        corpus = tfpipe.load("prepared")
        len(corpus["train"]), len(corpus.vocab)
        ```

    Attributes:
        splits: The names of its splits.
        vocab: The vocabulary that was counted from the training split.
        vocab_size: Its number of ids, also for a language model's tokenizer.
        task: What it was prepared for: "summarize", "lm" or "qa".
        eod_id: For "lm", the id that ends each document.
    """

    def __init__(
        self, folder: Path, on_error: str, keep: Sequence[str] | None, weight_field: str | None
    ) -> None:
        self.folder, self.location = folder, str(folder.resolve())
        self._on_error = ReadOptions(on_error=on_error).on_error
        self._keep, self._weight_field = None if keep is None else kept_names(keep), weight_field
        self._manifest = Manifest.load(folder) if (folder / MANIFEST).exists() else None
        self.task = self._manifest.task if self._manifest else "summarize"
        self.eod_id = self._manifest.eod_id if self._manifest else None
        classic = (split for split in SPLITS if _classic_files(folder, split))
        self.splits = tuple(self._manifest.splits if self._manifest else classic)
        if not self.splits:
            raise DataError(
                folder,
                rejection_reason(folder, f"it has neither a {MANIFEST} nor train_*.bin"),
                "Give the folder that `tfpipe prepare --train FILE --out FOLDER` wrote.",
            )
        self._kept = self._choose_kept(self._manifest) if self._manifest else Schema({})

    @property
    def vocab_size(self) -> int:
        return self._manifest.vocab_size if self._manifest else len(self.vocab)

    @property
    def needs_upgrade(self) -> bool:
        """Whether it is of an older format, whose text is encoded in every epoch."""
        splits = self._manifest.splits.values() if self._manifest and self.task == "summarize" else ()
        return any(self.has_outdated_ids(split) for split in splits)

    def has_outdated_ids(self, split: Split, thorough: bool = False) -> bool:
        """Before version 5, `<S>` was stored as a word. Unless `thorough`, only a sample is searched."""
        if split.fingerprint is None:
            return True
        if self._manifest is None or self._manifest.capital_marks or self._faults(split.shards[:1], False):
            return False
        payloads = (
            each for shard in split.shards for each in payloads_if_undamaged(self.folder / shard.file)
        )
        return any(
            map(CAPITAL_MARK.search, itertools.islice(payloads, None if thorough else _SAMPLED_RECORDS))
        )

    @cached_property
    def vocab(self) -> Vocab:
        if self._manifest is None:
            return Vocab.load(self.folder / "vocab")
        if self._manifest.tokenizer in ("bytes", "hf"):
            raise ConfigError(
                f"The {self._manifest.tokenizer} tokenizer of {self.folder} has no Vocab.\n"
                "Use the corpus's vocab_size and eod_id."
            )
        for file in self._manifest.vocab_files:
            if fault := file.fault(self.folder):
                raise fault
        return restore(self.folder, self._manifest.tokenizer)

    @cached_property
    def sample(self) -> Source:
        """The training records that can be measured beforehand, which here is all of them."""
        return self["train"]

    def __iter__(self) -> Iterator[str]:
        return iter(self.splits)

    def __getitem__(self, split: str) -> Source:
        if split not in self:
            raise ConfigError(
                f"{self.folder} has no {split!r} split, only {', '.join(map(repr, self.splits))}.\n"
                "Choose one of those, or give `tfpipe prepare` the other with --train, --val or --test."
            )
        if self._manifest is None:
            source = read(
                _classic_files(self.folder, split),
                on_error=self._on_error,
                keep=self._keep or (),
                weight_field=self._weight_field,
            )
        elif self.task == "summarize":
            source = self._prepared(self._manifest.splits[split])
        else:
            source = self._whole(self._manifest.splits[split])
        source.name = f"the {split} split of {self.folder}"
        return source

    def _choose_kept(self, manifest: Manifest) -> Schema:
        """By default all that was prepared."""
        names = {name: name for name in manifest.kept if self._keep is None or name == WEIGHT}
        names |= {field.key: field.key for field in kept_fields(self._keep, None, summary_fields())}
        if self._weight_field not in (None, manifest.weight_field):
            names[WEIGHT] = str(self._weight_field)
        for key, name in names.items():
            kind, flag = manifest.kept.get(name), "--weight-field" if key == WEIGHT else "--keep"
            if kind is None:
                held = ", ".join(map(repr, manifest.kept)) or "none"
                cause = f"it was prepared without the field {name!r} (it keeps {held})"
                raise DataError(self.folder, cause, f"Run `tfpipe prepare` again, with {flag} {name}.")
            if key == WEIGHT and name != WEIGHT:
                cause = f"its field {name!r} was prepared as a kept field, and not checked as a weight"
                raise DataError(self.folder, cause, f"Run `tfpipe prepare` again, with {flag} {name}.")
        return Schema(names, {key: manifest.kept[name] for key, name in names.items()})

    def _whole(self, split: Split) -> Source:
        """Tokens may run to terabytes, so of them only the size is checked."""
        for file in split.shards:
            if fault := file.fault(self.folder, thorough=not file.file.endswith(".bin")):
                raise fault
        path = self.folder / split.shards[0].file
        return (
            QuestionSource(str(path), path, self._kept)
            if self.task == "qa"
            else TokenSource.open(path.with_suffix(""))
        )

    def _prepared(self, split: Split) -> Source:
        paths = [self.folder / shard.file for shard in split.shards]
        schema = Schema.own(self._kept.kinds)
        thorough = self._on_error == "skip"  # Otherwise each record is checked as it is read.
        is_current = not self.has_outdated_ids(split) and not self._faults(split.shards, thorough)
        if is_current and (ids := self._stored_ids(split, thorough)):
            shards = partial(indexed_shards, split, self.folder)
            checksums = [shard.sha256 for shard in split.shards]
            return PreparedSource(shards, schema, split.records, str(split.fingerprint), checksums, ids)
        if not (faults := self._faults(split.shards, thorough=True)):
            return IndexedSource(own_files(paths, schema))
        if self._on_error == "fail":
            if (damaged := Path(faults[0].file)).is_file() and damaged.stat().st_size:
                read(damaged)  # It names the record, if it can.
            raise faults[0]
        source = read(
            [*filter(Path.is_file, paths)] or paths, on_error="skip", **kept_arguments(self._kept.kinds)
        )
        source.skipped, source.errors = split.records - len(source), [*faults, *source.errors]
        listing = "".join(f"\n  {fault.summary}" for fault in faults)
        warnings.warn(
            f"Skipped {source.skipped:,} of {split.records:,} records:{listing}",
            SkippedRecordsWarning,
            stacklevel=3,
        )
        return source

    def _stored_ids(self, split: Split, thorough: bool) -> StoredIds | None:
        if faults := self._faults(split.ids, thorough):
            fault, advice = faults[0], upgrade_advice(self.folder)
            warnings.warn(f"{fault.summary} The text is encoded instead. {advice}", DataWarning, stacklevel=4)
            return None
        return open_ids(split, self.folder, self.vocab, self._kept)

    def _faults(self, files: Sequence[Stored], thorough: bool) -> list[DataError]:
        return [fault for file in files if (fault := file.fault(self.folder, thorough))]


def is_corpus(folder: Path) -> bool:
    return (folder / MANIFEST).exists() or bool(
        _classic_files(folder, "train") and (folder / "vocab").exists()
    )


def _classic_files(folder: Path, split: str) -> list[Path]:
    return [*folder.glob(f"{split}_*.bin")] or [*folder.glob(f"{split}.bin")]


def load(
    folder: PathLike,
    *,
    on_error: str = "fail",
    keep: Sequence[str] | None = None,
    weight_field: str | None = None,
) -> Corpus:
    """Opens what `tfpipe prepare` wrote, or a folder with `train_*.bin`, `val_*.bin` and `vocab`.

    Example:
        ```python
        corpus = tfpipe.load("prepared")
        loader = tfpipe.Loader(corpus["train"], tfpipe.Summarize(corpus.vocab), batch_size=16)
        ```

    Args:
        folder: A local folder.
        on_error: As for `tfpipe.read`.
        keep: The fields that travel into the batch. By default all that `prepare` was told to keep.
        weight_field: The field with each record's weight. By default the one that `prepare` was given.

    Returns:
        A `Corpus`, with a source for each split and the vocabulary.

    Raises:
        DataError: If the folder is missing, is damaged, or comes from a newer tfpipe.
    """
    return Corpus(local(folder), on_error, keep, weight_field)
