"""Every pipeline that is compared, over the same records."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import tfpipe
from benchmarks import baselines, peers, tight
from benchmarks.raw_text import raw_records
from benchmarks.tight import CEILING, Batch, Job
from tfpipe import compat
from tfpipe.api import prepare
from tfpipe.bench.textbook import textbook
from tfpipe.data.selection import keep_usable
from tfpipe.loader.padding import ports_by_name
from tfpipe.training.corpus.options import PrepareOptions

Pipeline = Callable[[int, int], Iterable[Batch]]  # From a batch size and a number of epochs.

LOOP = "tight Python loop"
DATALOADER = "datasets + DataLoader"

_VOCAB_SIZE = 50_000


class Pipelines(dict[str, Pipeline]):
    """For tokenised text. Each has its own copy of `records` of those in `folder`, repeated if need be."""

    def __init__(self, folder: Path, scratch: Path, records: int) -> None:
        self._scratch = scratch
        task = tfpipe.Summarize(tfpipe.Vocab.load(folder / "vocab", max_size=_VOCAB_SIZE))
        files = sorted(set(folder.iterdir()) - {folder / "vocab"})  # Of every split, so each is named.
        usable = keep_usable(tfpipe.read(files), task.usable, task.unusable)
        self._texts = list(itertools.islice(itertools.cycle(usable), records))
        (path,) = tfpipe.write(self._texts, scratch / "records.tfrecord")
        prepare(
            {"train": path},
            scratch / "prepared",
            PrepareOptions(vocab=folder / "vocab", tokenizer="whitespace"),
        )
        self._job = _job(task, path)
        ours, baseline = partial(_ours, task), partial(_baseline, self._job)
        text, prepared = partial(tfpipe.read, path), partial(_train_split, scratch / "prepared")
        super().__init__(
            {
                "threaded queues": partial(baseline, baselines.threaded_queues),
                "from_generator": partial(baseline, baselines.from_generator),
                "textbook tf.data": partial(textbook, [path], task),
                LOOP: partial(baseline, baselines.python_loop),
                "tfpipe": partial(ours, text),
                "tfpipe, dataset()": partial(ours, text, as_dataset=True),
                "tfpipe, bucket": partial(ours, text, as_dataset=True, batching="bucket"),
                "tfpipe, stream": partial(ours, partial(tfpipe.stream, path)),
                "tfpipe, ids": partial(ours, prepared),
                "tfpipe, ids, dataset()": partial(ours, prepared, as_dataset=True),
                "compat.Batcher, ids": partial(_classic, task, path, records),
                f"{CEILING}read and parse": partial(baseline, baselines.read_and_parse),
                f"{CEILING}one ready batch": partial(baseline, baselines.hand_over),
            }
        )

    def add_peers(self, cores: int) -> None:
        """With ids there is so little to do that workers may not pay, so both ways are tried."""
        from_text = partial(peers.from_text, self._job)
        texts = list(map(peers.as_text, self._texts))
        peers.write(self._scratch / "text", texts)
        examples = list(map(from_text, texts))
        peers.write(self._scratch / "ids", list(map(tight.pack, examples)))
        peers.write_padded(self._scratch / "padded", tight.padded(examples))
        self["DataLoader, ids already padded"] = partial(peers.padded_batches, self._scratch / "padded")
        self["mlx-data"] = partial(peers.mlx_from_text, self._scratch / "text", from_text, cores)
        self["mlx-data, ids"] = partial(peers.mlx_from_ids, self._scratch / "padded", cores)
        workers = cores if cores > 1 else 0
        for name, batches in (("Grain", peers.grain_batches), (DATALOADER, peers.torch_batches)):
            self[name] = partial(batches, self._scratch / "text", partial(peers.each, from_text), workers)
            for count in sorted({0, workers}):
                label = f"{name}, ids{', workers' * bool(count)}"
                self[label] = partial(
                    batches, self._scratch / "ids", partial(peers.each, tight.unpack), count
                )


class RawPipelines(dict[str, Pipeline]):
    """For raw text, with up to `records` of those at `path`. The vocabulary is counted from half of them.

    tfpipe tokenises a repeated word once in a window, so its records are never repeated. The peers' are,
    which spares them many starts of an epoch.
    """

    def __init__(self, path: Path, scratch: Path, records: int) -> None:
        texts = raw_records(path)
        task = tfpipe.Summarize(tfpipe.Vocab.build(texts[::2], max_size=_VOCAB_SIZE, tokenizer="words"))
        self._words = [
            *dict.fromkeys([*task.vocab.words, *tfpipe.Vocab.build(texts, tokenizer="words").words])
        ]
        self._scratch, self._texts = scratch, texts[:records] * max(1, records // len(texts))
        (file,) = tfpipe.write(texts[:records], scratch / "records.tfrecord")
        self._job = _job(task, file)
        text, shaped = partial(tfpipe.read, file), replace(task, word_shapes=True)
        super().__init__(
            {
                LOOP: partial(_baseline, self._job, baselines.python_loop),
                "tfpipe": partial(_ours, task, text),
                "tfpipe, shapes": partial(_ours, shaped, text),
            }
        )

    def add_peers(self, cores: int) -> None:
        """`tokenizers` has threads of its own, so it is tried with workers and without."""
        peers.write(folder := self._scratch / "text", list(map(peers.as_text, self._texts)))
        workers = cores if cores > 1 else 0
        by_regex = partial(peers.each, partial(peers.from_text, self._job))
        self[f"{DATALOADER}, regex"] = partial(peers.torch_batches, folder, by_regex, workers)
        for count in sorted({0, workers}):
            collate = peers.WithTokenizers(self._job, self._words)
            self[f"datasets + tokenizers{', workers' * bool(count)}"] = partial(
                peers.torch_batches, folder, collate, count
            )


def _job(task: tfpipe.Summarize, file: Path) -> Job:
    is_raw = task.vocab.tokenizer == "words"
    ids = {word if is_raw else word.encode(): word_id for word_id, word in enumerate(task.vocab.words, 4)}
    return Job([file], ids, 0, task.max_enc_steps, task.max_dec_steps, is_raw)


def _baseline(
    job: Job, batches: Callable[[Job, int], Iterable[Batch]], batch_size: int, epochs: int
) -> Iterable[Batch]:
    return batches(replace(job, batch_size=batch_size), epochs)


def _train_split(folder: Path) -> tfpipe.Source:
    return tfpipe.load(folder)["train"]


def _ours(
    task: tfpipe.Summarize,
    records: Callable[[], tfpipe.Stream],
    batch_size: int,
    epochs: int,
    as_dataset: bool = False,
    batching: str = "window",
) -> Iterable[Batch]:
    loader = tfpipe.Loader(records(), task, batch_size=batch_size, epochs=epochs, batching=batching)
    return loader.dataset() if as_dataset else loader


def _classic(
    task: tfpipe.Summarize, path: Path, records: int, batch_size: int, epochs: int
) -> Iterable[Batch]:
    hps = SimpleNamespace(batch_size=batch_size, mode="train", **vars(task))
    batches = compat.Batcher(path, task.vocab, hps, single_pass=False)
    keys = [port.name for port in ports_by_name(task).values() if port.dtype != "string"]
    steps = epochs * records // batch_size
    return ({key: getattr(batch, key) for key in keys} for batch in itertools.islice(batches, steps))


def check_same_ids(pipelines: dict[str, Pipeline], names: Iterable[str]) -> None:
    expected = _rows(pipelines[LOOP](16, 1))
    for name in names:
        if not name.startswith(CEILING) and (rows := _rows(pipelines[name](16, 1))) != expected:
            raise SystemExit(
                f"{name} does not give the ids of the {LOOP}, in {(expected - rows).total()} rows."
            )


def _rows(batches: Iterable[Batch]) -> Counter[tuple[bytes, ...]]:
    """Every value of every example, without its padding and whatever its batch."""
    rows: Counter[tuple[bytes, ...]] = Counter()
    for batch in batches:
        columns = [np.asarray(batch[key]) for key in sorted(batch) if key != "enc_shapes"]
        for values in zip(*columns, strict=True):
            rows[tuple(value.tobytes().rstrip(b"\0") for value in values)] += 1
    return rows
