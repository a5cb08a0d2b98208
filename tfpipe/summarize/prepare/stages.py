"""The heavy stages of `prepare`, and their execution in this process."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tfpipe.core.groups import groups
from tfpipe.core.progress import Progress
from tfpipe.data.flat_store import store_content
from tfpipe.data.source import fingerprint_of
from tfpipe.files.fields import Texts
from tfpipe.files.scan import Scan
from tfpipe.files.tfrecord import spans_in
from tfpipe.summarize.corpus import salt_of
from tfpipe.summarize.prepare.shard_jobs import ShardJob
from tfpipe.summarize.task import has_words
from tfpipe.text.counting import commonest, summed
from tfpipe.text.tokenizers import Tokenizer
from tfpipe.text.vocab import RESERVED, Vocab
from tfpipe.training.corpus.manifest import Split, write_stored
from tfpipe.training.corpus.spool import Spool

T = TypeVar("T")


class Stages:
    def spool(self, scan: Scan, path: Path, tokenizer: Tokenizer, seed: int | None) -> Spool:
        return Spool.write(path, usable(scan.texts(), tokenizer), "article", seed)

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


def tokenize_shards(name: str, jobs: list[ShardJob], fast_vocab: Vocab, stages: Stages) -> None:
    stages.map(f"Tokenising the {name} split", partial(ShardJob.tokenize, fast_vocab=fast_vocab), jobs)


def write_id_files(name: str, split: Split, jobs: Sequence[ShardJob], vocab: Vocab, stages: Stages) -> Split:
    """Writes the two files, from the split's tokenised shards."""
    stages.map(f"Encoding the {name} split", partial(ShardJob.encode, vocab=vocab), jobs)
    fingerprint = fingerprint_of(hashes for job in jobs for hashes in job.take_hashes())
    folder, pieces = jobs[0].shard.parent, (piece for job in jobs for piece in job.take_blocks())
    ids = write_stored(folder / f"ids_{name}", store_content(pieces, salt_of(fingerprint, vocab)))
    sizes = (np.diff(spans_in(job.shard)).astype("<u4").tobytes() for job in jobs)
    return replace(split, ids=[ids, write_stored(folder / f"sizes_{name}", sizes)], fingerprint=fingerprint)
