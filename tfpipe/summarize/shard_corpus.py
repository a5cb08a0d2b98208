"""Streamed files in the place of a prepared folder. A sample gives the vocabulary and the sizes."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from tfpipe.core.errors import ConfigError, DataWarning
from tfpipe.core.progress import Progress
from tfpipe.core.storage import absolute, is_remote, without_secrets
from tfpipe.data.head import Head
from tfpipe.data.shard_files import are_shards, find_shards, shard_places
from tfpipe.data.source import Source
from tfpipe.data.stream import Stream
from tfpipe.files.options import ReadOptions
from tfpipe.files.parts import NotStreamedError
from tfpipe.loader.loader import Loader
from tfpipe.pairs.reading import read_pairs, stream_pairs
from tfpipe.summarize.mismatch import usual_tokenizer
from tfpipe.summarize.task import Summarize
from tfpipe.text.vocab import Vocab, load_given
from tfpipe.training.corpus.corpus import Corpus, EpochSize

SAMPLED_RECORDS, SAMPLED_BYTES = 20_000, 2**27
VOCAB_SIZE = 50_000

_MOST_BYTES_READ_WHOLE = 2**26


class ShardCorpus(Corpus):
    """`corpus["train"]` is a stream. `corpus["val"]` is a source: at most a sample's worth of it.

    Attributes:
        sample: The first records of a shuffled pass over the shards.
    """

    task = "summarize"
    sample: Head

    def __init__(
        self,
        shards: str,
        val: str | None = None,
        vocab: str | None = None,
        tokenizer: str | None = None,
        vocab_size: int | None = None,
        shuffle_megabytes: int | None = None,
        **fields: Any,
    ) -> None:
        if val and (shared := _whole_paths(shards) & _whole_paths(val)):
            name = min(name for name, _ in shared)
            raise ConfigError(f"{name} is among both the training files and --val.\nKeep them apart.")
        self._shards, self.splits = shards, ("train", "val") if val else ("train",)
        self._val, self._vocab, self._tokenizer, self._options = val, vocab, tokenizer, ReadOptions(**fields)
        self._vocab_size = max(vocab_size or 0, VOCAB_SIZE)
        self._train = stream_pairs(shards, self._options, shuffle_megabytes=shuffle_megabytes)
        self.sample = sample_of(self._train)

    @cached_property
    def vocab(self) -> Vocab:
        tokenizer = self._tokenizer or usual_tokenizer(self.sample)
        if self._vocab:
            return load_given(self._vocab, self._vocab_size, self._tokenizer, tokenizer)
        return Vocab.build(self.sample, max_size=self._vocab_size, tokenizer=tokenizer)

    @property
    def location(self) -> str:
        return without_secrets(absolute(self._shards))

    def epoch_size(self, loader: Loader, batch_size: int) -> EpochSize:
        records = _count_usable(self.sample, loader.task) if self.sample.is_whole else len(self.sample)
        steps = max(1, -(-records // batch_size))

        def steps_in_a_pass(counted: dict[str, int]) -> int:
            if self.sample.is_whole:
                return steps
            if (data := self._train.fingerprint) not in counted:
                counted[data] = _count_usable(self._train, loader.task)
            return max(1, -(-counted[data] // batch_size))

        return EpochSize(records, steps, self.sample.is_whole, steps_in_a_pass)

    def __getitem__(self, split: str) -> Any:
        if split == "train" or self._val is None:
            return self._train
        opened = open_records(self._val, replace(self._options, weight_field=None))  # All count alike.
        return opened if isinstance(opened, Source) else sample_of(opened)


def _whole_paths(pattern: str) -> set[tuple[str, str]]:
    """Each beside its name, which leaves out a URL's query."""
    return {(name, it if isinstance(it, str) else it.path) for name, it in shard_places(pattern).items()}


def _count_usable(records: Stream, task: Any) -> int:
    count = 0
    with Progress(f"Counting {records.name}", None) as progress:
        for usable in records.scanned(task.usable):
            progress.update(count := count + int(usable.numpy().sum()))
    return count


def sample_of(records: Stream) -> Head:
    Summarize.require_fields(records)
    return Head(records, SAMPLED_RECORDS, SAMPLED_BYTES)


def open_records(path: str, options: ReadOptions) -> Stream:
    """Records to score: a stream if they are remote or large shards, and otherwise a source."""
    if is_streamed([path]):
        with suppress(NotStreamedError):
            return stream_pairs(path, options)
    return read_pairs(path, **vars(options))


def is_streamed(paths: Sequence[str]) -> bool:
    """Whether `read` would take long over them. It checks and keeps more."""
    if any(map(is_remote, paths)):
        return True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # Whoever reads the files lists them again.
        return are_shards(paths) and sum(shard.size for shard in find_shards(paths)) > _MOST_BYTES_READ_WHOLE
