"""Every pipeline that is compared, over the same records."""

import glob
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
from benchmarks.memory import Pipeline
from benchmarks.tight import CEILING, Batch, Job
from tfpipe import compat
from tfpipe.corpus.options import PrepareOptions
from tfpipe.corpus.prepare import prepare
from tfpipe.loader.padding import ports_by_name
from tfpipe.sources.selection import keep_usable

LOOP = "tight Python loop"


class Pipelines(dict[str, Pipeline]):
    """Each reads its own copy of `records` records, which are those of `folder`, repeated if they are few."""

    def __init__(self, folder: Path, scratch: Path, records: int) -> None:
        self._scratch = scratch
        vocab = tfpipe.Vocab.load(folder / "vocab", max_size=50_000)
        task = tfpipe.Summarize(vocab, max_enc_steps=400, max_dec_steps=100)
        usable = keep_usable(tfpipe.read(f"{glob.escape(str(folder))}/*"), task.usable, task.unusable)
        self._texts = list(itertools.islice(itertools.cycle(usable), records))
        (self._path,) = tfpipe.write(self._texts, scratch / "records.tfrecord")
        chunks = tfpipe.write(self._texts, scratch / "chunk.bin", records_per_file=1000)
        prepare(
            {"train": self._path},
            scratch / "prepared",
            PrepareOptions(vocab=folder / "vocab", tokenizer="whitespace"),
        )
        ids = {word.encode(): word_id for word_id, word in enumerate(vocab.words, 4)}
        self._job = Job([self._path], ids, 0, task.max_enc_steps, task.max_dec_steps)
        ours, baseline = partial(_ours, task), partial(_baseline, self._job)
        super().__init__(
            {
                "threaded queues": partial(baseline, baselines.threaded_queues),
                "from_generator": partial(baseline, baselines.from_generator),
                "textbook tf.data": partial(baseline, baselines.textbook_tf_data),
                LOOP: partial(baseline, baselines.python_loop),
                "tfpipe, bucket": partial(ours, [self._path], "bucket"),
                "tfpipe": partial(ours, [self._path], "window"),
                "tfpipe, .bin": partial(ours, chunks, "window"),
                "tfpipe, prepared": partial(ours, [scratch / "prepared"], "window"),
                "compat.Batcher": partial(_classic, task, self._path, records),
                f"{CEILING}read and parse": partial(baseline, baselines.read_and_parse),
                f"{CEILING}one ready batch": partial(baseline, baselines.hand_over),
            }
        )

    def add_peers(self, cores: int) -> None:
        """With ids there is so little to do that workers may not pay, so both ways are tried."""
        from_text = partial(peers.from_text, self._job)
        texts = list(map(peers.as_text, self._texts))
        peers.write(self._scratch / "text", texts)
        peers.write(self._scratch / "ids", [tight.pack(from_text(text)) for text in texts])
        workers = cores if cores > 1 else 0
        for name, batches in (("Grain", peers.grain_batches), ("datasets + DataLoader", peers.torch_batches)):
            self[name] = partial(batches, self._scratch / "text", from_text, workers)
            for count in sorted({0, workers}):
                label = f"{name}, ids{', workers' * bool(count)}"
                self[label] = partial(batches, self._scratch / "ids", tight.unpack, count)


def _baseline(
    job: Job, batches: Callable[[Job, int], Iterable[Batch]], batch_size: int, epochs: int
) -> Iterable[Batch]:
    return batches(replace(job, batch_size=batch_size), epochs)


def _ours(
    task: tfpipe.Summarize, paths: list[Path], batching: str, batch_size: int, epochs: int
) -> Iterable[Batch]:
    source = tfpipe.load(paths[0])["train"] if paths[0].is_dir() else tfpipe.read(paths)
    return tfpipe.Loader(source, task, batch_size=batch_size, epochs=epochs, batching=batching).dataset()


def _classic(
    task: tfpipe.Summarize, path: Path, records: int, batch_size: int, epochs: int
) -> Iterable[Batch]:
    hps = SimpleNamespace(batch_size=batch_size, mode="train", **vars(task))
    batches = compat.Batcher(path, task.vocab, hps, single_pass=False)
    keys = [port.name for port in ports_by_name(task).values() if port.dtype != "string"]
    steps = epochs * records // batch_size
    return ({key: getattr(batch, key) for key in keys} for batch in itertools.islice(batches, steps))


def check_same_ids(pipelines: dict[str, Pipeline]) -> None:
    expected = _rows(pipelines[LOOP](16, 1))
    for name, pipeline in pipelines.items():
        if not name.startswith(CEILING) and _rows(pipeline(16, 1)) != expected:
            raise SystemExit(f"{name} does not give the ids of the {LOOP}.")


def _rows(batches: Iterable[Batch]) -> Counter[tuple[bytes, ...]]:
    """Every value of every example, without its padding and whatever its batch."""
    rows: Counter[tuple[bytes, ...]] = Counter()
    for batch in batches:
        columns = [np.asarray(batch[key]) for key in sorted(batch)]
        for values in zip(*columns, strict=True):
            rows[tuple(value.tobytes().rstrip(b"\0") for value in values)] += 1
    return rows
