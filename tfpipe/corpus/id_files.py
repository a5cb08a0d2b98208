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
from tfpipe.formats.tfrecord import spans_if_undamaged
from tfpipe.sources.example_files import IndexedFile
from tfpipe.sources.flat_store import store_content
from tfpipe.sources.source import fingerprint_of
from tfpipe.text.vocab import Vocab


def tokenised(name: str, jobs: list[ShardJob], hint: Vocab, stages: Stages) -> list[ShardJob]:
    stages.map(f"Tokenising the {name} split", partial(ShardJob.tokenise, hint=hint), jobs)
    return jobs


def with_ids(name: str, split: Split, jobs: Sequence[ShardJob], vocab: Vocab, stages: Stages) -> Split:
    """Writes the two files, from the split's tokenised shards."""
    stages.map(f"Encoding the {name} split", partial(ShardJob.encode, vocab=vocab), jobs)
    folder, fingerprint = (
        jobs[0].shard.parent,
        fingerprint_of(part for job in jobs for part in job.take_hashes()),
    )
    ids = write_stored(
        folder / f"ids_{name}", store_content(piece for job in jobs for piece in job.take_blocks())
    )
    sizes = (np.diff(spans_if_undamaged(job.shard)).astype("<u4").tobytes() for job in jobs)
    return replace(split, ids=[ids, write_stored(folder / f"sizes_{name}", sizes)], fingerprint=fingerprint)


def indexed_shards(split: Split, folder: Path) -> Sequence[IndexedFile]:
    """Where the records lie in the shards, which are not read for it."""
    sizes_file = split.ids[1]
    if fault := sizes_file.fault(folder):
        raise DataError(fault.file, fault.cause, upgrade_advice(folder))
    sizes = np.fromfile(folder / sizes_file.file, "<u4").astype(np.int64)
    ends, shard_ends = np.cumsum(sizes), np.cumsum([shard.bytes for shard in split.shards])
    spans = np.split(np.column_stack([ends - sizes, ends]), np.searchsorted(ends, shard_ends[:-1], "right"))
    return [
        IndexedFile(folder / shard.file, each - each[0, 0])
        for shard, each in zip(split.shards, spans, strict=True)
    ]


def upgrade_advice(folder: Path) -> str:
    return f"Run `tfpipe upgrade {shlex.quote(str(folder))}`, which writes it anew from the text."
