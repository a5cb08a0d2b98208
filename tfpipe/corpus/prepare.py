"""From a user's articles and abstracts to TFRecord shards, a vocabulary and a manifest."""

import itertools
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tfpipe.corpus.beam_stages import BeamStages
from tfpipe.corpus.id_files import tokenize_shards, write_id_files
from tfpipe.corpus.manifest import Manifest, Split, Stored, list_skipped
from tfpipe.corpus.mismatch import find_mismatches, is_tokenised
from tfpipe.corpus.options import PrepareOptions, Splits
from tfpipe.corpus.shard_jobs import ShardJob, write_shard
from tfpipe.corpus.splitting import find_leaks, held_apart
from tfpipe.corpus.spool import Spool
from tfpipe.corpus.stages import Stages
from tfpipe.errors import ConfigError, DataWarning
from tfpipe.fields import Texts
from tfpipe.formats.detect import RecordFile
from tfpipe.formats.input import Record
from tfpipe.formats.kept import Kinds, KindsSeen
from tfpipe.formats.length_prefixed import LENGTH_PREFIXED
from tfpipe.formats.scan import Scan
from tfpipe.ports import NUM_SPECIALS
from tfpipe.sources.selection import report_unusable
from tfpipe.storage import atomic_folder
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.counting import commonest, count_words, groups
from tfpipe.text.tokenizers import Tokenizer, get_tokenizer
from tfpipe.text.vocab import RESERVED, Vocab, load_given, store

_RECORDS_PER_SHARD = 10_000
_SAMPLE_CHARACTERS = 2**22
_SAMPLE_SIZE = 200  # Of those records, the ones that are checked against the vocabulary.


def prepare(splits: Splits, out: Path, options: PrepareOptions) -> Manifest:
    """Shards keep the text as it was read, so that references and other tokenizers stay possible."""
    options.refuse(["eod_id", "whole_file"], "summaries")
    train = Scan(splits["train"], options.read)  # The other splits take the fields that it chooses.
    scans = {
        name: train if name == "train" else Scan(splits[name], options.read, train.fields) for name in splits
    }
    options.check(splits, out, (file.path for scan in scans.values() for file in scan.files))
    tokenizer = get_tokenizer(options.tokenizer or default_tokenizer(scans["train"]))
    given = options.vocab and load_given(options.vocab, options.most_ids, options.tokenizer, tokenizer)
    tokenizer = given.splitter if given else tokenizer

    with atomic_folder(out, options.force) as draft, tempfile.TemporaryDirectory(dir=draft) as folder:
        scratch = Path(folder)
        stages = BeamStages(options, scratch) if options.runner else Stages()
        read = {}
        for name, scan in scans.items():
            read[name] = stages.spool(scan, scratch / name, tokenizer, options.seed)
            report_unusable(scan.name, Summarize.unusable, scan.found - len(read[name]), scan.found)
        skipped = {name: scan.faults.count + scan.found - len(read[name]) for name, scan in scans.items()}
        spools, left_out = held_apart(read, options)
        shuffled = np.random.default_rng(options.seed).permutation(len(spools["train"]))
        spools["train"] = spools["train"].select(shuffled)
        kept = KindsSeen(pair for scan in scans.values() for pair in scan.kinds.pairs).widest()
        leaks = find_leaks(spools)
        sample = next(groups(spools["train"], _SAMPLE_CHARACTERS))
        written = {
            name: Split(
                len(spool), skipped.get(name, 0), leaks[name], _write_shards(name, spool, draft, kept, stages)
            )
            for name, spool in spools.items()
        }
        shutil.rmtree(scratch)  # Before the ids take room too.

        # The text is tokenised once. Its tokens are counted, and then get their ids.
        jobs = {
            name: [ShardJob(draft / shard.file, scratch, kept) for shard in split.shards]
            for name, split in written.items()
        }
        fast_vocab = given or _vocab_of(sample, tokenizer)
        for name in jobs:
            tokenize_shards(name, jobs[name], fast_vocab, stages)
        vocab = given or _build_vocab(stages, jobs["train"], tokenizer, options.most_ids)
        for problem in find_mismatches((record["article"] for record in sample[:_SAMPLE_SIZE]), vocab):
            warnings.warn(problem, DataWarning, stacklevel=2)
        written = {name: write_id_files(name, written[name], jobs[name], vocab, stages) for name in jobs}

        list_skipped(draft, [error for scan in scans.values() for error in scan.faults.errors])
        manifest = Manifest(
            vocab.tokenizer,
            len(vocab),
            [*map(Stored.of, store(vocab, draft))],
            written,
            kept=kept,
            weight_field=options.read.weight_field,
            left_out=left_out,
        )
        manifest.save(draft)
    return manifest


def default_tokenizer(scan: Scan) -> str:
    """Goes by the first records."""
    items = ((input, item) for input in scan.inputs for item in input.records(scan.fields))
    records, classic = [], 0
    for input, item in itertools.islice(items, 100):
        if isinstance(item, Record):
            records.append(item.texts)
            classic += isinstance(input, RecordFile) and input.format is LENGTH_PREFIXED
        elif scan.faults.on_error == "fail":
            break
    return "whitespace" if is_tokenised(records, 2 * classic > len(records)) else "words"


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
