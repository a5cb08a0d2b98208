"""`tfpipe.load`: a folder of splits with their vocabulary."""

import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tfpipe.corpus.manifest import MANIFEST, Manifest, Split
from tfpipe.errors import ConfigError, DataError, DataWarning
from tfpipe.sources.fields import OWN_FIELDS
from tfpipe.sources.jack import QuestionSource
from tfpipe.sources.read import read
from tfpipe.sources.scan import ReadOptions
from tfpipe.sources.source import Source
from tfpipe.sources.stored_ids import StoredIds
from tfpipe.sources.tfrecord import TFRecordSource, index_sound_file
from tfpipe.sources.tokens import TokenSource
from tfpipe.storage import PathLike, why_not
from tfpipe.text.vocab import Vocab, restore

SPLITS = ("train", "val", "test")


class Corpus:
    """`corpus[split]` is a source, `corpus.splits` names them, and `corpus.vocab` is their vocabulary.

    Attributes:
        task: What it was prepared for: "summarize", "lm" or "qa".
        eod_id: For "lm", the id that ends each document.
    """

    def __init__(self, folder: Path, on_error: str) -> None:
        self.folder = folder
        self._on_error = ReadOptions(on_error=on_error).on_error
        self._manifest = Manifest.load(folder) if (folder / MANIFEST).exists() else None
        self.task = self._manifest.task if self._manifest else "summarize"
        self.eod_id = self._manifest.eod_id if self._manifest else None
        classic = (split for split in SPLITS if _classic_files(folder, split))
        self.splits = tuple(self._manifest.splits if self._manifest else classic)
        if not self.splits:
            raise DataError(
                folder,
                why_not(folder, f"it has neither a {MANIFEST} nor train_*.bin"),
                "Give the folder that `tfpipe prepare --train FILE --out FOLDER` wrote.",
            )

    @property
    def vocab_size(self) -> int:
        return self._manifest.vocab_size if self._manifest else len(self.vocab)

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

    def __iter__(self) -> Iterator[str]:
        return iter(self.splits)

    def __getitem__(self, split: str) -> Source:
        if split not in self:
            raise ConfigError(
                f"{self.folder} has no {split!r} split, only {', '.join(map(repr, self.splits))}.\n"
                "Choose one of those, or give `tfpipe prepare` the other with --train, --val or --test."
            )
        if self._manifest is None:
            source = read(_classic_files(self.folder, split), on_error=self._on_error)
        elif self.task == "summarize":
            source = self._prepared(self._manifest.splits[split])
        else:
            source = self._whole(self._manifest.splits[split])
        source.name = f"the {split} split of {self.folder}"
        return source

    def _whole(self, split: Split) -> Source:
        """Tokens may run to terabytes, so of them only the size is checked."""
        for file in split.shards:
            if fault := file.fault(self.folder, thorough=not file.file.endswith(".bin")):
                raise fault
        path = self.folder / split.shards[0].file
        return (
            QuestionSource(str(path), path) if self.task == "qa" else TokenSource.open(path.with_suffix(""))
        )

    def _prepared(self, split: Split) -> Source:
        paths = [self.folder / shard.file for shard in split.shards]
        faults = [fault for shard in split.shards if (fault := shard.fault(self.folder))]
        if not faults:
            sound = TFRecordSource([index_sound_file(path) for path in paths], OWN_FIELDS)
            sound.stored_ids = self._stored_ids(split)
            return sound
        if self._on_error == "fail":
            if (damaged := Path(faults[0].file)).is_file() and damaged.stat().st_size:
                read(damaged)  # It names the record, if it can.
            raise faults[0]
        source = read([*filter(Path.is_file, paths)] or paths, on_error="skip")
        source.skipped, source.errors = split.records - len(source), [*faults, *source.errors]
        listing = "".join(f"\n  {fault.summary}" for fault in faults)
        warnings.warn(
            f"Skipped {source.skipped:,} of {split.records:,} records:{listing}", DataWarning, stacklevel=3
        )
        return source

    def _stored_ids(self, split: Split) -> StoredIds | None:
        if fault := next(filter(None, (file.fault(self.folder) for file in split.ids)), None):
            warnings.warn(f"{fault.summary} The text is encoded instead.", DataWarning, stacklevel=4)
            return None
        return StoredIds(self.vocab, [self.folder / file.file for file in split.ids])


def is_corpus(folder: Path) -> bool:
    return (folder / MANIFEST).exists() or bool(
        _classic_files(folder, "train") and (folder / "vocab").exists()
    )


def _classic_files(folder: Path, split: str) -> list[Path]:
    return [*folder.glob(f"{split}_*.bin")] or [*folder.glob(f"{split}.bin")]


def load(folder: PathLike, *, on_error: str = "fail") -> Corpus:
    """Opens what `tfpipe prepare` wrote, or a folder with `train_*.bin`, `val_*.bin` and `vocab`.

    Example:
        corpus = tfpipe.load("prepared")
        loader = tfpipe.Loader(corpus["train"], tfpipe.Summarize(corpus.vocab), batch_size=16)
    """
    return Corpus(Path(folder).expanduser(), on_error)
