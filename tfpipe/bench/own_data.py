"""The pipelines that `tfpipe bench` compares on a user's articles and abstracts, and how they differ."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tfpipe import api
from tfpipe.bench.batches import Pipeline
from tfpipe.bench.textbook import BUCKETS, SHUFFLED_TOGETHER, textbook
from tfpipe.core.errors import counted
from tfpipe.core.storage import local
from tfpipe.data.selection import keep_usable
from tfpipe.data.source import Source
from tfpipe.data.stream import Stream
from tfpipe.files.fields import PAIR_KEYS
from tfpipe.files.options import ReadOptions
from tfpipe.files.parts import NotStreamedError
from tfpipe.loader.loader import Loader
from tfpipe.pairs.reading import read_pairs, stream_pairs
from tfpipe.pairs.write import write
from tfpipe.summarize.mismatch import usual_tokenizer
from tfpipe.summarize.shard_corpus import VOCAB_SIZE, sample_of
from tfpipe.summarize.stored_ids import PreparedSource
from tfpipe.summarize.task import Summarize
from tfpipe.text.vocab import Vocab, load_given
from tfpipe.training.corpus.options import LoadOptions

_FEW_RECORDS = 2048  # A window's worth.


@dataclass(frozen=True)
class OwnData:
    """Files, or one prepared folder. It holds nothing open, so it can be sent to another process."""

    paths: Sequence[str]
    options: ReadOptions
    is_corpus: bool

    def open(self) -> tuple[Stream, Vocab | None]:
        if self.is_corpus:
            load = api.handler_of_folder(self.paths[0]).load
            corpus = load(local(self.paths[0]), LoadOptions(self.options.on_error, keep=()))
            return corpus["train"], corpus.vocab
        with suppress(NotStreamedError):
            return stream_pairs(self.paths, self.options), None
        return read_pairs(self.paths, **vars(self.options)), None


def pipelines_for(
    data: OwnData,
    batch_size: int,
    limits: tuple[int, int],
    vocab_file: Path | None,
    tokenizer: str | None,
    scratch: Path,
) -> tuple[dict[str, Pipeline], list[str]]:
    """Returns them, and notes on where their work differs. `limits` are the two texts' most tokens."""
    records, vocab = data.open()
    sample = sample_of(records)
    if vocab_file:
        vocab = load_given(vocab_file, VOCAB_SIZE, tokenizer, usual_tokenizer(sample))
    elif tokenizer or not vocab:
        vocab = Vocab.build(sample, max_size=VOCAB_SIZE, tokenizer=tokenizer or usual_tokenizer(sample))
    task = Summarize(vocab, max_enc_steps=limits[0], max_dec_steps=limits[1])
    usable = keep_usable(sample, task.usable, task.unusable)
    copy = write(({key: it[key] for key in PAIR_KEYS} for it in usable), scratch / "sample.tfrecord")
    pipelines: dict[str, Pipeline] = {
        "tfpipe": partial(_loop, data, task, batch_size),
        "tfpipe, dataset()": partial(_dataset, data, task, batch_size),
        "textbook tf.data": partial(textbook, copy, task, batch_size, None),
    }

    if not isinstance(records, Source):
        way = "streams your files, checks each record and tokenises it"
    elif isinstance(records, PreparedSource) and not records.stored_ids.rejection_reason(vocab):
        way = "reads the folder's stored ids, and tokenises nothing"
    else:
        way = "tokenises your records, which it checks as it opens them"
    which = f"{'your' if sample.is_whole else 'a sample of'} {counted(len(usable), 'record')}"
    notes = [
        f"tfpipe and the textbook make pointer-generator batches: {len(vocab):,} ids, the {vocab.tokenizer} "
        f"tokenizer, up to {task.max_enc_steps:,} and {task.max_dec_steps:,} tokens.",
        f"tfpipe {way}. Its order is repeatable. dataset() is what Keras's fit takes.",
        f"The textbook pipeline reads a local TFRecord copy of {which}, made beforehand. It tokenises but "
        f"checks nothing, shuffles {SHUFFLED_TOGETHER:,} at a time, and has {BUCKETS} buckets.",
    ]
    if sample.is_whole and len(usable) < _FEW_RECORDS:
        notes.append("With so few records, much of the time goes to starting each epoch.")
    return pipelines, notes


def _loop(data: OwnData, task: Summarize, batch_size: int) -> Loader:
    return Loader(data.open()[0], task, batch_size=batch_size, epochs=None)


def _dataset(data: OwnData, task: Summarize, batch_size: int) -> Iterable[Any]:
    return _loop(data, task, batch_size).dataset()
