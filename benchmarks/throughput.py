"""Times tfpipe and the usual alternatives on the same records, after checking that they give the same ids.

    python -m benchmarks.throughput [FOLDER]

FOLDER holds `vocab` and tokenised records in any format that tfpipe reads. Without it, a corpus of
CNN/Daily Mail's shape is generated. Batches are pulled from Python, and the first quarter is not
timed. The rounds take turns, so that a change in the machine's load falls on all alike.
"""

import argparse
import glob
import json
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a plain script.

import numpy as np

import tfpipe
from benchmarks import baselines
from benchmarks.newslike import write_newslike
from tfpipe import compat
from tfpipe.corpus.prepare import PrepareOptions, prepare
from tfpipe.loader.padding import ports_by_name
from tfpipe.sources.selection import keep_usable
from tfpipe.sources.source import Source

Pipeline = Callable[[int], Iterable[baselines.Batch]]  # From a number of epochs to batches.

TEXTBOOK, LOOP = "textbook tf.data", "tight Python loop"
_MAX_RECORDS = 20_000


def make_pipelines(folder: Path, scratch: Path, batch_size: int) -> tuple[dict[str, Pipeline], int]:
    """Returns the pipelines, and the number of records that they all read."""
    vocab = tfpipe.Vocab.load(folder / "vocab", max_size=50_000)
    task = tfpipe.Summarize(vocab, max_enc_steps=400, max_dec_steps=100)
    everything = keep_usable(tfpipe.read(f"{glob.escape(str(folder))}/*"), task.usable, task.unusable)
    records = list(islice(everything, _MAX_RECORDS))
    (path,) = tfpipe.write(records, scratch / "records.tfrecord")
    source = tfpipe.read(path)
    chunks = tfpipe.read(tfpipe.write(records, scratch / "chunk.bin", records_per_file=1000))
    prepare(
        {"train": path}, scratch / "prepared", PrepareOptions(vocab=folder / "vocab", tokenizer="whitespace")
    )
    prepared = tfpipe.load(scratch / "prepared")["train"]
    hps = SimpleNamespace(batch_size=batch_size, mode="train", **vars(task))
    ids = {vocab.id2word(word_id).encode(): word_id for word_id in range(4, len(vocab))}
    job = baselines.Job([path], ids, batch_size, task.max_enc_steps, task.max_dec_steps)

    def ours(source: Source, batching: str, epochs: int) -> Iterable[baselines.Batch]:
        return tfpipe.Loader(source, task, batch_size=batch_size, epochs=epochs, batching=batching).dataset()

    def classic(epochs: int) -> Iterable[baselines.Batch]:
        """Checked in its single pass, since the endless one leaves each epoch's short batch out."""
        batches = compat.Batcher(path, vocab, hps, single_pass=epochs == 1)
        keys = [port.name for port in ports_by_name(task).values() if port.dtype != "string"]
        steps = -(-epochs * len(source) // batch_size)
        return ({key: getattr(batch, key) for key in keys} for batch in islice(batches, steps))

    pipelines: dict[str, Pipeline] = {
        "threaded queues": partial(baselines.threaded_queues, job),
        "from_generator": partial(baselines.from_generator, job),
        TEXTBOOK: partial(baselines.textbook_tf_data, job),
        LOOP: partial(baselines.python_loop, job),
        "tfpipe, bucket": partial(ours, source, "bucket"),
        "tfpipe, window": partial(ours, source, "window"),
        "tfpipe, window, .bin": partial(ours, chunks, "window"),
        "tfpipe, prepared": partial(ours, prepared, "window"),
        "compat.Batcher": classic,
    }
    return pipelines, len(source)


def check_same_ids(pipelines: dict[str, Pipeline]) -> None:
    expected = _rows(pipelines[LOOP](1))
    for name, pipeline in pipelines.items():
        if _rows(pipeline(1)) != expected:
            raise SystemExit(f"{name} does not give the ids of the {LOOP}.")


def _rows(batches: Iterable[baselines.Batch]) -> Counter[tuple[bytes, ...]]:
    """Every value of every example, without its padding and whatever its batch."""
    rows: Counter[tuple[bytes, ...]] = Counter()
    for batch in batches:
        columns = [np.asarray(batch[key]) for key in sorted(batch)]
        for values in zip(*columns, strict=True):
            rows[tuple(np.trim_zeros(np.atleast_1d(value), "b").tobytes() for value in values)] += 1
    return rows


def examples_per_second(batches: Iterable[baselines.Batch], total: int) -> float:
    iterator, untimed = iter(batches), 0
    while untimed < total // 4:  # Start-up, and whatever a pipeline made ahead during it.
        untimed += len(next(iterator)["enc_lens"])
    started = time.perf_counter()
    for _ in iterator:
        pass
    return (total - untimed) / (time.perf_counter() - started)


def print_table(speeds: dict[str, list[float]]) -> None:
    medians = {name: statistics.median(values) for name, values in speeds.items()}
    print(f"{'':22}{'examples/s':>11}{'slowest':>9}{'fastest':>9}{'/ textbook':>12}{'/ loop':>8}")
    for name, values in speeds.items():
        median = medians[name]
        ratios = f"{median / medians[TEXTBOOK]:12.2f}{median / medians[LOOP]:8.2f}"
        print(f"{name:22}{median:11,.0f}{min(values):9,.0f}{max(values):9,.0f}{ratios}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--examples", type=int, default=40_000, help="in each timing, at least")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", action="store_true", help="print every timing as JSON")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TFPIPE_CACHE"] = scratch
        folder = args.folder or Path(scratch, "newslike")
        if args.folder is None:
            write_newslike(folder, min(args.examples, 4000))
        pipelines, records = make_pipelines(folder, Path(scratch), args.batch_size)
        check_same_ids(pipelines)
        print(f"All give the same ids for {records:,} records.", file=sys.stderr)
        epochs = -(-args.examples // records)
        speeds: dict[str, list[float]] = {name: [] for name in pipelines}
        for number in range(args.rounds):
            print(f"Round {number + 1} of {args.rounds}", file=sys.stderr)
            for name, pipeline in pipelines.items():
                speeds[name].append(examples_per_second(pipeline(epochs), epochs * records))
    if args.json:
        print(json.dumps({"examples_per_second": speeds}))
    else:
        print_table(speeds)


if __name__ == "__main__":
    try:
        main()
    except tfpipe.Error as error:
        raise SystemExit(str(error)) from None
