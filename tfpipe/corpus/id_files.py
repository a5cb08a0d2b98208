"""The two files that a split has beside its shards: `ids_SPLIT`, a flat store, and `sizes_SPLIT`."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tfpipe.corpus.manifest import Split, write_stored
from tfpipe.corpus.shard_jobs import ShardJob
from tfpipe.corpus.stages import Stages
from tfpipe.errors import DataError
from tfpipe.formats.example import Schema
from tfpipe.formats.tfrecord import spans_if_undamaged
from tfpipe.sources.example_files import IndexedFile
from tfpipe.sources.flat_store import store_content
from tfpipe.sources.source import fingerprint_of
from tfpipe.sources.stored_ids import StoredIds
from tfpipe.text.vocab import Vocab


def tokenize_shards(name: str, jobs: list[ShardJob], fast_vocab: Vocab, stages: Stages) -> None:
    stages.map(f"Tokenising the {name} split", partial(ShardJob.tokenize, fast_vocab=fast_vocab), jobs)


def write_id_files(name: str, split: Split, jobs: Sequence[ShardJob], vocab: Vocab, stages: Stages) -> Split:
    """Writes the two files, from the split's tokenised shards."""
    stages.map(f"Encoding the {name} split", partial(ShardJob.encode, vocab=vocab), jobs)
    fingerprint = fingerprint_of(hashes for job in jobs for hashes in job.take_hashes())
    folder, pieces = jobs[0].shard.parent, (piece for job in jobs for piece in job.take_blocks())
    ids = write_stored(folder / f"ids_{name}", store_content(pieces, _salt(fingerprint, vocab)))
    sizes = (np.diff(spans_if_undamaged(job.shard)).astype("<u4").tobytes() for job in jobs)
    return replace(split, ids=[ids, write_stored(folder / f"sizes_{name}", sizes)], fingerprint=fingerprint)


def indexed_shards(split: Split, folder: Path) -> Sequence[IndexedFile]:
    """Where the records lie in the shards, which are not read for it."""
    _, sizes_file = split.ids
    if fault := sizes_file.fault(folder):
        raise DataError(fault.file, fault.cause, upgrade_advice(folder))
    sizes = np.fromfile(folder / sizes_file.file, "<u4").astype(np.int64)
    ends, shard_ends = np.cumsum(sizes), np.cumsum([shard.bytes for shard in split.shards])
    spans = np.split(np.column_stack([ends - sizes, ends]), np.searchsorted(ends, shard_ends[:-1], "right"))
    return [
        IndexedFile(folder / shard.file, each - each[0, 0])
        for shard, each in zip(split.shards, spans, strict=True)
    ]


def open_ids(split: Split, folder: Path, vocab: Vocab, kept: Schema) -> StoredIds:
    store, _ = split.ids
    salt = _salt(str(split.fingerprint), vocab)
    return StoredIds(folder / store.file, split.records, vocab, kept, salt, upgrade_advice(folder))


def upgrade_advice(folder: Path) -> str:
    return f"Run `tfpipe upgrade {shlex.quote(str(folder))}`, which writes it anew from the text."


def _salt(fingerprint: str, vocab: Vocab) -> int:
    """It ties a flat store to its records and its vocabulary."""
    return int(fingerprint[:15], 16) ^ int(vocab.fingerprint[:15], 16)
