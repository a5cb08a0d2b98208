"""From a user's articles and abstracts to TFRecord shards, a vocabulary and a manifest."""

import shutil
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from tfpipe.core.errors import ConfigError, DataWarning
from tfpipe.core.groups import groups
from tfpipe.core.ports import NUM_SPECIALS
from tfpipe.files.fields import Texts
from tfpipe.files.kept import Kinds, KindsSeen
from tfpipe.pairs.spec import PAIRS
from tfpipe.pairs.splits import scan_splits
from tfpipe.summarize.mismatch import default_tokenizer, find_mismatches
from tfpipe.summarize.prepare.beam_stages import BeamStages
from tfpipe.summarize.prepare.shard_jobs import ShardJob, write_shard
from tfpipe.summarize.prepare.stages import Stages, tokenize_shards, write_id_files
from tfpipe.summarize.task import Summarize
from tfpipe.text.counting import commonest, count_words
from tfpipe.text.tokenizers import Tokenizer, get_tokenizer
from tfpipe.text.vocab import RESERVED, Vocab, load_given, store
from tfpipe.training.corpus.manifest import Manifest, Split, Stored
from tfpipe.training.corpus.options import PrepareOptions, Splits
from tfpipe.training.corpus.prepare import Preparation, Spooled
from tfpipe.training.corpus.spool import Spool

_RECORDS_PER_SHARD = 10_000
_SAMPLE_CHARACTERS = 2**22
_SAMPLE_SIZE = 200  # Of those records, the ones that are checked against the vocabulary.


class SummaryPreparation(Preparation):
    """Shards keep the text as it was read, so that references and other tokenizers stay possible."""

    noun = "articles"

    def __init__(self, splits: Splits, options: PrepareOptions) -> None:
        options.refuse(["eod_id", "whole_file"], "summaries")
        self._scans = scan_splits(splits, options.read)
        super().__init__(splits, options, (file.path for scan in self._scans.values() for file in scan.files))
        tokenizer = get_tokenizer(options.tokenizer or default_tokenizer(self._scans["train"]))
        self._given = options.vocab and load_given(
            options.vocab, options.most_ids, options.tokenizer, tokenizer
        )
        self._tokenizer = self._given.splitter if self._given else tokenizer

    @cached_property
    def _stages(self) -> Stages:
        return BeamStages(self.options, self.scratch) if self.options.runner else Stages()

    def spool(self, split: str, path: Path) -> Spooled:
        spool = self._stages.spool(self._scans[split], path, self._tokenizer, self.hash_seed)
        return Spooled.of_scan(spool, self._scans[split], Summarize.unusable)

    def write(self, spools: Mapping[str, Spool], splits: Mapping[str, Split], draft: Path) -> Manifest:
        options, stages = self.options, self._stages
        train = spools["train"].select(np.random.default_rng(options.seed).permutation(len(spools["train"])))
        kept = KindsSeen(pair for scan in self._scans.values() for pair in scan.kinds.pairs).widest()
        sample = next(groups(map(PAIRS.record, train.payloads()), _SAMPLE_CHARACTERS))
        written = {
            name: replace(splits[name], shards=_write_shards(name, spool, draft, kept, stages))
            for name, spool in {**spools, "train": train}.items()
        }
        shutil.rmtree(self.scratch)  # Before the ids take room too.

        # The text is tokenised once. Its tokens are counted, and then get their ids.
        jobs = {
            name: [ShardJob(draft / shard.file, self.scratch, kept) for shard in split.shards]
            for name, split in written.items()
        }
        fast_vocab = self._given or _vocab_of(sample, self._tokenizer)
        for name in jobs:
            tokenize_shards(name, jobs[name], fast_vocab, stages)
        vocab = self._given or _build_vocab(stages, jobs["train"], self._tokenizer, options.most_ids)
        for problem in find_mismatches((record["article"] for record in sample[:_SAMPLE_SIZE]), vocab):
            warnings.warn(problem, DataWarning, stacklevel=2)
        written = {name: write_id_files(name, written[name], jobs[name], vocab, stages) for name in jobs}
        files = [*map(Stored.of, store(vocab, draft))]
        return Manifest(
            vocab.tokenizer, len(vocab), files, written, kept=kept, weight_field=options.read.weight_field
        )


def _write_shards(name: str, spool: Spool, folder: Path, kept: Kinds, stages: Stages) -> list[Stored]:
    jobs = [
        (folder / f"{name}_{number:05}.tfrecord", spool.select(slice(start, start + _RECORDS_PER_SHARD)))
        for number, start in enumerate(range(0, len(spool), _RECORDS_PER_SHARD))
    ]
    return [
        Stored(**each) for each in stages.map(f"Writing the {name} split", partial(write_shard, kept), jobs)
    ]


def _vocab_of(sample: Sequence[Texts], tokenizer: Tokenizer) -> Vocab:
    """Unlike `Vocab.build`, it may have no words."""
    return Vocab(commonest(count_words(sample, tokenizer), None, RESERVED), tokenizer, "default")


def _build_vocab(stages: Stages, jobs: Sequence[ShardJob], tokenizer: Tokenizer, size: int) -> Vocab:
    if not (entries := stages.count(jobs, size - NUM_SPECIALS)):
        raise ConfigError("The training split has no words to build a vocabulary from. Check its fields.")
    return Vocab(entries, tokenizer, "default")
