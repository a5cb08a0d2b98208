"""`tfpipe upgrade`: today's stored ids for a folder that lacks them, or whose own are damaged."""

import shutil
from dataclasses import replace
from pathlib import Path

from tfpipe.core.storage import locked
from tfpipe.summarize.corpus import SummaryCorpus
from tfpipe.summarize.prepare.shard_jobs import ShardJob
from tfpipe.summarize.prepare.stages import Stages, tokenize_shards, write_id_files
from tfpipe.training.corpus.manifest import Manifest, Split, Stored
from tfpipe.training.corpus.options import LoadOptions


def upgrade(folder: Path) -> list[str]:
    """Returns the splits that needed it. The text is not touched, and the folder opens at any moment."""
    with locked(folder / ".tfpipe-upgrade.lock", f"Another job is upgrading {folder}.\nWait for it."):
        manifest = Manifest.load(folder)
        originals = [
            *manifest.vocab_files,
            *(shard for split in manifest.splits.values() for shard in split.shards),
        ]
        for file in originals:
            file.require(folder)
        if manifest.task != "summarize":
            return []
        corpus = SummaryCorpus(folder, LoadOptions())
        stale = {name: split for name, split in manifest.splits.items() if _is_stale(split, corpus)}
        if stale:
            written = {name: _with_new_ids(name, split, corpus) for name, split in stale.items()}
            replace(manifest, splits=manifest.splits | written, capital_marks=True).save(folder)
        for name in manifest.splits:
            for older_ids in folder.glob(f"ids_{name}_{'[0-9]' * 5}"):
                older_ids.unlink()
    return list(stale)


def _is_stale(split: Split, corpus: SummaryCorpus) -> bool:
    return corpus.has_outdated_ids(split, thorough=True) or any(it.fault(corpus.folder) for it in split.ids)


def _with_new_ids(name: str, split: Split, corpus: SummaryCorpus) -> Split:
    vocab, stages, scratch = corpus.vocab, Stages(), corpus.folder / ".tfpipe-upgrade.partial"
    jobs = [ShardJob(corpus.folder / shard.file, scratch, corpus.kept) for shard in split.shards]
    try:
        tokenize_shards(name, jobs, vocab, stages)
        return write_id_files(
            name, replace(split, shards=[Stored.of(job.shard) for job in jobs]), jobs, vocab, stages
        )
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
