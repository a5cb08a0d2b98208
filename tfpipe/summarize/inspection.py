"""What training would make of some data."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfpipe.core.errors import ConfigError, SkippedRecordsWarning
from tfpipe.data.head import Head
from tfpipe.data.indexing import source_of
from tfpipe.data.selection import spread
from tfpipe.data.source import Source, Subset
from tfpipe.files.parts import NotStreamedError
from tfpipe.loader.loader import Loader
from tfpipe.pairs.reading import stream_to_show
from tfpipe.pairs.spec import PAIRS
from tfpipe.pairs.wanted import scan_pairs
from tfpipe.summarize.mismatch import default_tokenizer, find_mismatches, usual_tokenizer
from tfpipe.summarize.presets import even_sample, measure_lengths, summary_preset
from tfpipe.summarize.shard_corpus import is_streamed, sample_of
from tfpipe.summarize.task import Summarize
from tfpipe.text.marks import without_marks
from tfpipe.text.vocab import Vocab, load_given, without_rare_words
from tfpipe.training.corpus.corpus import Corpus
from tfpipe.training.corpus.options import InspectOptions, PrepareOptions

_MEASURED_RECORDS = 10_000
_PERCENTILES = {"min": 0, "p25": 25, "median": 50, "p75": 75, "p95": 95, "p99": 99, "max": 100}
_BINS = 8
_SHOWN_TOKENS = 60
_SHOWN_ERRORS = 10


@dataclass(frozen=True)
class Side:
    """Articles, or abstracts. Lengths are in tokens, and shares are from 0 to 1."""

    percentiles: dict[str, int]
    histogram: list[tuple[int, int]]  # Each bin's least length, and its records. The last has no end.
    truncated: float  # Of records.
    unknown: float  # Of kept tokens.
    sample: list[tuple[str, bool]]  # Tokens, and whether each is unknown.


@dataclass(frozen=True)
class SplitReport:
    records: int  # Those that could be read, the empty ones among them.
    empty: int
    bad: int
    errors: list[str]
    measured: int = 0  # The usable records behind the figures below.
    article: Side | None = None
    abstract: Side | None = None
    in_article: float | None = None  # Of target tokens, those that the kept article has.
    unknown_copyable: float | None = None  # The same, of unknown target tokens.
    padding: float | None = None  # Of a batch's positions.


@dataclass(frozen=True)
class Inspection:
    preset: str
    tokenizer: str
    vocab_size: int
    max_enc_steps: int
    max_dec_steps: int
    batch_size: int
    splits: dict[str, SplitReport]
    warnings: list[str]


def inspect(paths: Sequence[str], corpus: Corpus | None, options: InspectOptions) -> Inspection:
    """`corpus` is what the paths name, if that is a folder of splits."""
    sources, whole_vocab = _open(paths, corpus, options)
    first = next(iter(sources.values()))
    preset = summary_preset(options.preset, measure_lengths(even_sample(first), Summarize(whole_vocab)))
    if options.vocab_size is not None:
        preset["min_word_count"] = 0
    preset |= {name: value for name, value in vars(options).items() if value is not None}
    vocab = without_rare_words(whole_vocab, preset["vocab_size"], preset["min_word_count"])
    task = Summarize(vocab, max_enc_steps=preset["max_enc_steps"], max_dec_steps=preset["max_dec_steps"])
    batch_size = preset["batch_size"]
    articles = map(bytes.decode, first.gather(spread(np.arange(len(first)), 500))["article"].numpy())
    problems = find_mismatches(articles, whole_vocab)
    if isinstance(first, Head) and not first.is_whole:
        problems.append(
            f"The figures are of the shards' first {len(first):,} records. The rest were not read."
        )
    return Inspection(
        options.preset,
        vocab.tokenizer,
        len(vocab),
        task.max_enc_steps,
        task.max_dec_steps,
        batch_size,
        {name: _report(source, task, batch_size) for name, source in sources.items()},
        problems,
    )


def _open(
    paths: Sequence[str], corpus: Corpus | None, options: InspectOptions
) -> tuple[dict[str, Source], Vocab]:
    size = PrepareOptions(vocab_size=options.vocab_size).most_ids
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SkippedRecordsWarning)  # The report lists them.
        if corpus is not None:
            if options.read != InspectOptions().read or options.tokenizer or options.vocab:
                raise ConfigError(
                    f"{paths[0]} has its own fields, tokenizer and vocabulary. Leave those flags out."
                )
            return {split: corpus[split] for split in corpus}, corpus.vocab
        source: Source | None = None
        with suppress(NotStreamedError):
            source = sample_of(stream_to_show(paths, options.read)) if is_streamed(paths) else None
        if source is not None:
            tokenizer = options.tokenizer or usual_tokenizer(source)
        else:
            scan = scan_pairs(paths, options.read)
            tokenizer = options.tokenizer or default_tokenizer(scan)
            source = source_of(scan, PAIRS)
    if options.vocab:
        vocab = load_given(options.vocab, size, options.tokenizer, tokenizer)
        return {source.name: source}, vocab
    return {source.name: source}, Vocab.build(source, max_size=size, tokenizer=tokenizer)


def _report(source: Source, task: Summarize, batch_size: int) -> SplitReport:
    usable = np.flatnonzero(source.measure(task.usable, "Checking"))
    errors = [error.summary for error in source.errors[:_SHOWN_ERRORS]]
    counts = SplitReport(len(source), len(source) - len(usable), source.skipped, errors)
    if not len(usable):
        return counts
    measured = Subset(source, spread(usable, _MEASURED_RECORDS))
    tally = _tally(Loader(measured, task, batch_size=batch_size, world_size=1).dataset(), task.vocab)
    return dataclasses.replace(
        counts,
        measured=len(measured),
        article=_side(measured, "article", task.vocab, task.max_enc_steps),
        abstract=_side(measured, "abstract", task.vocab, task.max_dec_steps),
        in_article=tally["in_article"] / tally["target"],
        unknown_copyable=tally["copyable"] / tally["unknown"] if tally["unknown"] else None,
        padding=1 - tally["real"] / tally["positions"],
    )


def _tally(batches: tf.data.Dataset, vocab: Vocab) -> Counter[str]:
    tally: Counter[str] = Counter()
    for batch in batches.as_numpy_iterator():
        for mask in (batch["enc_padding_mask"], batch["dec_padding_mask"]):
            tally.update(real=int(mask.sum()), positions=mask.size)
        for article, row in zip(batch["enc_batch_extend_vocab"], batch["target_batch"], strict=True):
            target = row[(row != vocab.pad_id) & (row != vocab.stop_id)]
            copyable = int(np.sum(target >= len(vocab)))
            tally.update(
                target=len(target),
                in_article=int(np.isin(target, article).sum()),
                unknown=copyable + int(np.sum(target == vocab.unk_id)),
                copyable=copyable,
            )
    return tally


def _side(source: Source, key: str, vocab: Vocab, limit: int) -> Side:
    def split(records: dict[str, tf.Tensor]) -> tf.RaggedTensor:
        return vocab.splitter.split(without_marks(records[key]) if key == "abstract" else records[key])

    def count(records: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        tokens = split(records)
        return tokens.row_lengths(), tf.math.count_nonzero(
            vocab.words_to_ids(tokens[:, :limit].values) == vocab.unk_id
        )

    windows, unknown = zip(*source.scanned(count), strict=True)
    lengths = np.concatenate(windows)
    width = int(np.percentile(lengths, 95)) // (_BINS - 1) + 1
    bins = np.bincount(np.minimum(lengths // width, _BINS - 1)).tolist()
    shown = [token.decode() for token in split(source.gather(tf.zeros([1], tf.int64))).values.numpy()]
    return Side(
        {
            name: int(np.percentile(lengths, percent, method="nearest"))
            for name, percent in _PERCENTILES.items()
        },
        [(number * width, records) for number, records in enumerate(bins)],
        float(np.mean(lengths > limit)),
        float(sum(map(int, unknown)) / np.minimum(lengths, limit).sum()),
        [(token, token not in vocab) for token in shown[: min(limit, _SHOWN_TOKENS)]],
    )
