"""The heavy stages of `prepare`, and their execution in this process."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import tensorflow as tf

from tfpipe.corpus.manifest import Stored
from tfpipe.corpus.spool import Spool
from tfpipe.fields import Texts
from tfpipe.formats.kept import Kinds
from tfpipe.formats.scan import Scan
from tfpipe.formats.tfrecord import records_if_undamaged, to_tfrecord
from tfpipe.progress import Progress
from tfpipe.sources.stored_ids import id_records
from tfpipe.storage import atomic
from tfpipe.tasks.summarize import has_words
from tfpipe.text.counting import commonest, count_words, groups
from tfpipe.text.tokenizers import Tokenizer
from tfpipe.text.vocab import RESERVED, Vocab

T = TypeVar("T")


class Stages:
    def spool(self, scan: Scan, path: Path, tokenizer: Tokenizer, seed: int) -> Spool:
        return Spool.write(path, usable(scan.texts(), tokenizer), seed)

    def count(self, shards: Sequence[Path], tokenizer: Tokenizer, limit: int) -> dict[str, int]:
        """The commonest words."""
        records = (
            record for shard in _shown("Counting words", shards) for record in records_if_undamaged(shard)
        )
        return commonest(count_words(records, tokenizer), limit, RESERVED)

    def write(self, label: str, function: Callable[[T], Stored], jobs: Sequence[T]) -> list[Stored]:
        """Each job writes one file."""
        return [function(job) for job in _shown(label, jobs)]


def usable(records: Iterable[Texts], tokenizer: Tokenizer) -> Iterator[Texts]:
    for group in groups(records):
        tensors = {key: tf.constant([record[key] for record in group]) for key in ("article", "abstract")}
        yield from itertools.compress(group, has_words(tensors, tokenizer).numpy())


def write_shard(kept: Kinds, job: tuple[Path, Spool]) -> Stored:
    """Kept fields are written anew, in the types that hold all their values."""
    path, spool = job
    return _write(path, map(to_tfrecord, spool.records(kept)) if kept else spool.framed_records())


def write_ids(vocab: Vocab, shard: Path) -> Stored:
    return _write(shard.with_name(f"ids_{shard.stem}"), id_records(records_if_undamaged(shard), vocab))


def _write(path: Path, records: Iterable[bytes]) -> Stored:
    with atomic(path) as draft, draft.open("wb") as file:  # A runner may try one job twice at once.
        file.writelines(records)
    return Stored.of(path)


def _shown(label: str, items: Sequence[T]) -> Iterator[T]:
    with Progress(label, len(items)) as progress:
        for done, item in enumerate(items, 1):
            yield item
            progress.update(done)
