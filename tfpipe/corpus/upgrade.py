"""`tfpipe upgrade`: today's stored ids for a folder that lacks them, or whose own are damaged."""

import shutil
from dataclasses import replace
from pathlib import Path

from tfpipe.corpus.corpus import load
from tfpipe.corpus.id_files import tokenised, with_ids
from tfpipe.corpus.manifest import Manifest, Stored
from tfpipe.corpus.shard_jobs import ShardJob
from tfpipe.corpus.stages import Stages
from tfpipe.storage import local, locked


def upgrade(folder: Path) -> list[str]:
    """Returns the splits that needed it. The text is not touched, and the folder opens at any moment."""
    manifest = Manifest.load(folder := local(folder))
    stale = [
        name
        for name, split in manifest.splits.items()
        if manifest.task == "summarize"
        and (not split.fingerprint or any(file.fault(folder) for file in split.ids))
    ]
    for fault in filter(
        None, (shard.fault(folder) for split in manifest.splits.values() for shard in split.shards)
    ):
        raise fault
    if not stale:
        return stale
    vocab, stages, splits = load(folder).vocab, Stages(), dict(manifest.splits)
    scratch = folder / ".tfpipe-upgrade.partial"
    with locked(folder / ".tfpipe-upgrade.lock", f"Another job is upgrading {folder}.\nWait for it."):
        try:
            for name in stale:
                split = replace(
                    splits[name], shards=[Stored.of(folder / shard.file) for shard in splits[name].shards]
                )
                jobs = [ShardJob(folder / shard.file, scratch, manifest.kept) for shard in split.shards]
                splits[name] = with_ids(name, split, tokenised(name, jobs, vocab, stages), vocab, stages)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        replace(manifest, splits=splits).save(folder)
    for name in stale:
        for path in folder.glob(f"ids_{name}_[0-9]*"):
            path.unlink()
    return stale
