"""The heavy stages of `prepare`, and their execution in this process."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import tensorflow as tf

from tfpipe.corpus.shard_jobs import ShardJob
from tfpipe.corpus.spool import Spool
from tfpipe.fields import Texts
from tfpipe.formats.scan import Scan
from tfpipe.progress import Progress
from tfpipe.tasks.summarize import has_words
from tfpipe.text.counting import commonest, groups, summed
from tfpipe.text.tokenizers import Tokenizer
from tfpipe.text.vocab import RESERVED

T = TypeVar("T")


class Stages:
    def spool(self, scan: Scan, path: Path, tokenizer: Tokenizer, seed: int) -> Spool:
        return Spool.write(path, usable(scan.texts(), tokenizer), seed)

    def count(self, jobs: Sequence[ShardJob], limit: int) -> dict[str, int]:
        """The commonest words of some tokenised shards."""
        counts = (
            group.word_counts() for job in _shown("Counting words", jobs) for group in job.load_tokens()
        )
        return commonest(summed(counts), limit, RESERVED)

    def map(self, label: str, function: Callable[[T], Any], jobs: Sequence[T]) -> list[Any]:
        """The results, which are JSON values."""
        return [function(job) for job in _shown(label, jobs)]


def usable(records: Iterable[Texts], tokenizer: Tokenizer) -> Iterator[Texts]:
    for group in groups(records):
        tensors = {key: tf.constant([record[key] for record in group]) for key in ("article", "abstract")}
        yield from itertools.compress(group, has_words(tensors, tokenizer).numpy())


def _shown(label: str, items: Sequence[T]) -> Iterator[T]:
    with Progress(label, len(items)) as progress:
        for done, item in enumerate(items, 1):
            yield item
            progress.update(done)
