"""Folders of summaries: those that `prepare` writes, and the classic ones of `.bin` files.

Beside its shards a prepared split has `ids_SPLIT`, a flat store, and `sizes_SPLIT`.
"""

import itertools
import shlex
import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from tfpipe.core.errors import DataError, DataWarning, SkippedRecordsWarning
from tfpipe.core.storage import rejection_reason
from tfpipe.data.example_files import IndexedFile, own_files
from tfpipe.data.flat_store import FlatStore
from tfpipe.data.indexing import IndexedSource
from tfpipe.data.source import Source
from tfpipe.files.fields import PAIR_KEYS
from tfpipe.files.kept import Kinds, kept_arguments
from tfpipe.files.paths import classic_files
from tfpipe.files.tfrecord import payloads_in
from tfpipe.pairs.fields import CHAT, TURNS
from tfpipe.pairs.reading import read_pairs
from tfpipe.pairs.spec import PAIRS
from tfpipe.summarize.stored_ids import PARTS, PreparedSource, StoredIds
from tfpipe.text.sentences import CAPITAL_MARK
from tfpipe.text.vocab import Vocab
from tfpipe.training.corpus.corpus import Corpus, PreparedCorpus
from tfpipe.training.corpus.manifest import MANIFEST, PREPARE_FIRST, SPLITS, Split, Stored
from tfpipe.training.corpus.options import LoadOptions

_SAMPLED_RECORDS = 100


class SummaryCorpus(PreparedCorpus):
    own_fields = (*PAIR_KEYS, TURNS, CHAT)

    @property
    def needs_upgrade(self) -> bool:
        """Whether it is of an older format, whose text is encoded in every epoch."""
        return any(self.has_outdated_ids(split) for split in self.manifest.splits.values())

    def has_outdated_ids(self, split: Split, thorough: bool = False) -> bool:
        """Before version 5, `<S>` was stored as a word. Unless `thorough`, only a sample is searched."""
        if split.fingerprint is None:
            return True
        if self.manifest.capital_marks or self._faults(split.shards[:1], False):
            return False
        payloads = (each for shard in split.shards for each in payloads_in(self.folder / shard.file))
        return any(
            map(CAPITAL_MARK.search, itertools.islice(payloads, None if thorough else _SAMPLED_RECORDS))
        )

    def _open(self, name: str) -> Source:
        split, spec = self.manifest.splits[name], PAIRS.stored(self.kept)
        paths = [self.folder / shard.file for shard in split.shards]
        thorough = self.options.on_error == "skip"  # Otherwise each record is checked as it is read.
        is_current = not self.has_outdated_ids(split) and not self._faults(split.shards, thorough)
        if is_current and (ids := self._stored_ids(split, thorough)):
            shards = partial(_indexed_shards, split, self.folder)
            checksums = [shard.sha256 for shard in split.shards]
            return PreparedSource(shards, spec, split.records, str(split.fingerprint), checksums, ids)
        if not (faults := self._faults(split.shards, thorough=True)):
            return IndexedSource(own_files(paths, spec))
        if self.options.on_error == "fail":
            if (damaged := Path(faults[0].file)).is_file() and damaged.stat().st_size:
                read_pairs(damaged)  # It names the record, if it can.
            raise faults[0]
        source = read_pairs(
            [*filter(Path.is_file, paths)] or paths, on_error="skip", **kept_arguments(self.kept)
        )
        source.skipped, source.errors = split.records - len(source), [*faults, *source.errors]
        listing = "".join(f"\n  {fault.summary}" for fault in faults)
        warnings.warn(
            f"Skipped {source.skipped:,} of {split.records:,} records:{listing}",
            SkippedRecordsWarning,
            stacklevel=3,
        )
        return source

    def _stored_ids(self, split: Split, thorough: bool) -> StoredIds | None:
        if faults := self._faults(split.ids, thorough):
            fault, advice = faults[0], _upgrade_advice(self.folder)
            warnings.warn(f"{fault.summary} The text is encoded instead. {advice}", DataWarning, stacklevel=4)
            return None
        return _open_ids(split, self.folder, self.vocab, self.kept)

    def _faults(self, files: Sequence[Stored], thorough: bool) -> list[DataError]:
        return [fault for file in files if (fault := file.fault(self.folder, thorough))]


class ClassicCorpus(Corpus):
    task = "summarize"

    def __init__(self, folder: Path, options: LoadOptions) -> None:
        self.folder, self._options = folder, options
        self.splits = tuple(split for split in SPLITS if classic_files(folder, split))
        if not self.splits:
            raise DataError(
                folder,
                rejection_reason(folder, f"it has neither a {MANIFEST} nor train_*.bin"),
                PREPARE_FIRST,
            )

    @cached_property
    def vocab(self) -> Vocab:
        return Vocab.load(self.folder / "vocab")

    def _open(self, split: str) -> Source:
        return read_pairs(classic_files(self.folder, split), **vars(self._options))


def _indexed_shards(split: Split, folder: Path) -> Sequence[IndexedFile]:
    """Where the records lie in the shards, which are not read for it."""
    _, sizes_file = split.ids
    if fault := sizes_file.fault(folder):
        raise DataError(fault.file, fault.cause, _upgrade_advice(folder))
    sizes = np.fromfile(folder / sizes_file.file, "<u4").astype(np.int64)
    ends, shard_ends = np.cumsum(sizes), np.cumsum([shard.bytes for shard in split.shards])
    spans = np.split(np.column_stack([ends - sizes, ends]), np.searchsorted(ends, shard_ends[:-1], "right"))
    return [
        IndexedFile(folder / shard.file, each - each[0, 0])
        for shard, each in zip(split.shards, spans, strict=True)
    ]


def _open_ids(split: Split, folder: Path, vocab: Vocab, kept: Kinds) -> StoredIds:
    store, _ = split.ids
    salt = salt_of(str(split.fingerprint), vocab)
    return StoredIds(
        FlatStore(folder / store.file, split.records, PARTS, _upgrade_advice(folder), salt), vocab, kept
    )


def _upgrade_advice(folder: Path) -> str:
    return f"Run `tfpipe upgrade {shlex.quote(str(folder))}`, which writes it anew from the text."


def salt_of(fingerprint: str, vocab: Vocab) -> int:
    """It ties a flat store to its records and its vocabulary."""
    return int(fingerprint[:15], 16) ^ int(vocab.fingerprint[:15], 16)
