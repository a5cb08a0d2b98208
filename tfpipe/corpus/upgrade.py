"""`tfpipe upgrade`: today's stored ids for a folder that lacks them, or whose own are damaged."""

import shutil
from dataclasses import replace
from pathlib import Path

from tfpipe.corpus.corpus import load
from tfpipe.corpus.id_files import tokenize_shards, write_id_files
from tfpipe.corpus.manifest import MANIFEST, Manifest, Split, Stored
from tfpipe.corpus.shard_jobs import ShardJob
from tfpipe.corpus.stages import Stages
from tfpipe.errors import DataError
from tfpipe.storage import local, locked, rejection_reason


def upgrade(folder: Path) -> list[str]:
    """Returns the splits that needed it. The text is not touched, and the folder opens at any moment."""
    if not ((folder := local(folder)) / MANIFEST).is_file():
        fix = "Only a folder that `tfpipe prepare` wrote can be upgraded."
        raise DataError(folder, rejection_reason(folder, f"it has no {MANIFEST}"), fix)
    with locked(folder / ".tfpipe-upgrade.lock", f"Another job is upgrading {folder}.\nWait for it."):
        manifest = Manifest.load(folder)
        originals = [
            *manifest.vocab_files,
            *(shard for split in manifest.splits.values() for shard in split.shards),
        ]
        if fault := next(filter(None, (file.fault(folder) for file in originals)), None):
            raise fault
        stale = {name: split for name, split in manifest.splits.items() if _is_stale(split, manifest, folder)}
        if stale:
            written = {name: _with_new_ids(name, split, manifest, folder) for name, split in stale.items()}
            replace(manifest, splits=manifest.splits | written, capital_marks=True).save(folder)
        for name in manifest.splits:
            for older_ids in folder.glob(f"ids_{name}_{'[0-9]' * 5}"):
                older_ids.unlink()
    return list(stale)


def _is_stale(split: Split, manifest: Manifest, folder: Path) -> bool:
    return manifest.task == "summarize" and (
        load(folder).has_outdated_ids(split, thorough=True) or any(file.fault(folder) for file in split.ids)
    )


def _with_new_ids(name: str, split: Split, manifest: Manifest, folder: Path) -> Split:
    vocab, stages, scratch = load(folder).vocab, Stages(), folder / ".tfpipe-upgrade.partial"
    jobs = [ShardJob(folder / shard.file, scratch, manifest.kept) for shard in split.shards]
    try:
        tokenize_shards(name, jobs, vocab, stages)
        return write_id_files(
            name, replace(split, shards=[Stored.of(job.shard) for job in jobs]), jobs, vocab, stages
        )
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
