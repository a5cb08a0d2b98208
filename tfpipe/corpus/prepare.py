"""From a user's files to TFRecord shards, a vocabulary and a manifest."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from tfpipe.corpus.manifest import Manifest, Shard, Split
from tfpipe.errors import DataWarning, check_integer
from tfpipe.loader.selection import report_unusable
from tfpipe.sources.fields import summary_fields
from tfpipe.sources.length_prefixed import LENGTH_PREFIXED
from tfpipe.sources.paths import Paths
from tfpipe.sources.record_file import Record
from tfpipe.sources.scan import Scan
from tfpipe.sources.tfrecord import to_tfrecord
from tfpipe.storage import atomic, require_unused
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.sentences import has_marks
from tfpipe.text.vocab import NUM_SPECIALS, Vocab

Texts = dict[str, str]

_RECORDS_PER_SHARD = 10_000
_RECORDS_AT_ONCE = 512


@dataclass(frozen=True)
class PrepareOptions:
    source_field: str | None = None
    target_field: str | None = None
    vocab: Path | None = None
    vocab_size: int = 50_000
    tokenizer: str | None = None
    on_error: str = "fail"


def prepare(splits: Mapping[str, Paths], out: Path, options: PrepareOptions) -> Manifest:
    """Shards keep the text as it was read, so that references and other tokenizers stay possible."""
    require_unused(out)
    check_integer("--vocab-size", options.vocab_size, NUM_SPECIALS + 1)
    fields = summary_fields(options.source_field, options.target_field)
    scans = {name: Scan(paths, fields, on_error=options.on_error) for name, paths in splits.items()}
    tokenizer = options.tokenizer or ("whitespace" if _is_tokenised(scans["train"]) else "words")
    if options.vocab is None:
        counting = Scan(splits["train"], fields, on_error=options.on_error, label="Counting words in")
        vocab = _build_vocab(counting, options.vocab_size, tokenizer)
    else:
        vocab = Vocab.load(options.vocab, max_size=options.vocab_size, tokenizer=tokenizer)

    with atomic(out) as draft:
        vocab.save(draft / "vocab")
        written = {name: _write_split(name, scan, Summarize(vocab), draft) for name, scan in scans.items()}
        manifest = Manifest(tokenizer, len(vocab), written)
        manifest.save(draft)
    return manifest


def _is_tokenised(scan: Scan) -> bool:
    """Whether most of the first records come from a `.bin` file, or have `<s>` marks."""
    items = ((file, item) for file in scan.files for item in file.records(scan.fields))
    votes = [
        file.format is LENGTH_PREFIXED or has_marks(item.texts["abstract"])
        for file, item in itertools.islice(items, 100)
        if isinstance(item, Record)
    ]
    return 2 * sum(votes) > len(votes)


def _build_vocab(scan: Scan, size: int, tokenizer: str) -> Vocab:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # Writing the split reports the same records.
        return Vocab.build(scan.texts(), max_size=size, tokenizer=tokenizer)


def _write_split(name: str, scan: Scan, task: Summarize, folder: Path) -> Split:
    records = _usable(scan.texts(), task)
    shards = []
    for number, first in enumerate(records):
        path = folder / f"{name}_{number:05}.tfrecord"
        with path.open("wb") as file:
            in_shard = itertools.chain([first], itertools.islice(records, _RECORDS_PER_SHARD - 1))
            sizes = [file.write(to_tfrecord(record)) for record in in_shard]
        shards.append(Shard(path.name, len(sizes), sum(sizes)))
    empty = scan.found - sum(shard.records for shard in shards)
    report_unusable(scan.name, task, empty, scan.found)
    return Split(shards, scan.skipped + empty)


def _usable(records: Iterable[Texts], task: Summarize) -> Iterator[Texts]:
    records = iter(records)
    while chunk := list(itertools.islice(records, _RECORDS_AT_ONCE)):
        tensors = {key: tf.constant([record[key] for record in chunk]) for key in chunk[0]}
        yield from itertools.compress(chunk, task.usable(tensors).numpy())
