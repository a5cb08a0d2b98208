"""`tfpipe.load`: a folder of splits with their vocabulary."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tfpipe.corpus.manifest import MANIFEST, PREPARE_AGAIN, Manifest, Shard
from tfpipe.errors import ConfigError, DataError
from tfpipe.sources.read import read
from tfpipe.sources.scan import check_on_error
from tfpipe.sources.source import Source
from tfpipe.storage import PathLike, why_not
from tfpipe.text.vocab import Vocab

SPLITS = ("train", "val", "test")


class Corpus:
    """`corpus[split]` is a source, `corpus.splits` names them, and `corpus.vocab` is their vocabulary."""

    def __init__(self, folder: Path, on_error: str) -> None:
        check_on_error(on_error)
        self.folder = folder
        self._on_error = on_error
        self._manifest = Manifest.load(folder) if (folder / MANIFEST).exists() else None
        self.splits = tuple(self._manifest.splits if self._manifest else filter(self._classic_files, SPLITS))
        if not self.splits:
            raise DataError(
                folder,
                why_not(folder, f"it has neither a {MANIFEST} nor train_*.bin"),
                "Give the folder that `tfpipe prepare --train FILE --out FOLDER` wrote.",
            )

    @cached_property
    def vocab(self) -> Vocab:
        path = self.folder / "vocab"
        if self._manifest is None:
            return Vocab.load(path)
        vocab = Vocab.load(path, tokenizer=self._manifest.tokenizer)
        if len(vocab) != self._manifest.vocab_size:
            cause = f"it gives {len(vocab):,} ids, but the manifest says {self._manifest.vocab_size:,}"
            raise DataError(path, cause, PREPARE_AGAIN)
        return vocab

    def __iter__(self) -> Iterator[str]:
        return iter(self.splits)

    def __getitem__(self, split: str) -> Source:
        if split not in self:
            raise ConfigError(
                f"{self.folder} has no {split!r} split, only {', '.join(map(repr, self.splits))}.\n"
                "Choose one of those, or give `tfpipe prepare` the other with --train, --val or --test."
            )
        if self._manifest is None:
            files = self._classic_files(split)
        else:
            files = [self._checked(shard) for shard in self._manifest.splits[split].shards]
        source = read(files, on_error=self._on_error)
        source.name = f"the {split} split of {self.folder}"
        return source

    def _classic_files(self, split: str) -> list[Path]:
        return [*self.folder.glob(f"{split}_*.bin")] or [*self.folder.glob(f"{split}.bin")]

    def _checked(self, shard: Shard) -> Path:
        """A shard that was cut between two records is a sound TFRecord file; only its size tells."""
        path = self.folder / shard.file
        if not path.is_file():
            raise DataError(path, "the manifest lists it, but it is missing", PREPARE_AGAIN)
        if (size := path.stat().st_size) != shard.bytes:
            raise DataError(
                path, f"it has {size:,} bytes, but the manifest says {shard.bytes:,}", PREPARE_AGAIN
            )
        return path


def load(folder: PathLike, *, on_error: str = "fail") -> Corpus:
    """Opens what `tfpipe prepare` wrote, or a folder with `train_*.bin`, `val_*.bin` and `vocab`.

    Example:
        corpus = tfpipe.load("prepared")
        loader = tfpipe.Loader(corpus["train"], tfpipe.Summarize(corpus.vocab), batch_size=16)
    """
    return Corpus(Path(folder).expanduser(), on_error)
