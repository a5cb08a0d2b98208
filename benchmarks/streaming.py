"""`tfpipe.stream`: first batch and memory on 30 MB and 3 GB of shards, and speed against `read`."""

import argparse
import itertools
import json
import multiprocessing
import shutil
import statistics
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

import tfpipe

_SHARDS, _SHARD_BYTES = 8, 3_750_000


def write_shards(data: Path, folder: Path, copies: int) -> None:
    """30 MB of the real records in eight plain shards, `copies` times."""
    source = tfpipe.read(sorted(data.glob("*.bin")))
    size = statistics.mean(len((record["article"] + record["abstract"]).encode()) for record in source)
    per_shard = round(_SHARD_BYTES / size)
    records = list(itertools.islice(itertools.cycle(source), _SHARDS * per_shard))
    files = tfpipe.write(records, folder / "0.tfrecord", records_per_file=per_shard)
    for copy, file in itertools.product(range(1, copies), files):
        shutil.copyfile(file, file.with_name(f"{copy}{file.name[1:]}"))


def loader(kind: str, shards: Path, vocab: Path, batch_size: int) -> tfpipe.Loader:
    warnings.simplefilter("ignore", tfpipe.DataWarning)  # Of the few empty articles.
    task = tfpipe.Summarize(tfpipe.Vocab.load(vocab, max_size=50_000))
    return tfpipe.Loader(getattr(tfpipe, kind)(shards), task, batch_size=batch_size, epochs=None)


def start(shards: Path, vocab: Path, examples: int) -> tuple[float, float]:
    """The seconds from the path to the first batch, and the peak megabytes over `examples`."""
    _ = tfpipe.Loader  # Importing TensorFlow is not timed.
    started = time.perf_counter()
    batches = iter(loader("stream", shards, vocab, 16).dataset())
    next(batches)
    seconds = time.perf_counter() - started
    sampled = itertools.islice(batches, 0, examples // 16, 64)
    return seconds, max(psutil.Process().memory_info().rss for _ in sampled) / 1e6


def speed(each: tfpipe.Loader, examples: int) -> float:
    batches, count = iter(each.dataset()), examples // (each.batch_size or 1)
    for _ in itertools.islice(batches, count // 4):  # What was made ahead.
        pass
    started = time.perf_counter()
    return sum(len(batch["enc_lens"]) for batch in itertools.islice(batches, count)) / (
        time.perf_counter() - started
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="A folder with *.bin and vocab.")
    parser.add_argument("--copies", type=int, default=100, help="The large corpus is 30 MB this many times.")
    parser.add_argument("--examples", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    vocab, report = flags.data / "vocab", {}
    with tempfile.TemporaryDirectory() as scratch:
        folders = {"small": Path(scratch, "small"), "large": Path(scratch, "large")}
        write_shards(flags.data, folders["small"], 1)
        write_shards(flags.data, folders["large"], flags.copies)
        starts: dict[str, list[tuple[float, float]]] = {name: [] for name in folders}
        for _, name in itertools.product(range(flags.rounds), folders):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                starts[name].append(process.submit(start, folders[name], vocab, flags.examples).result())
        for at, measure in enumerate(("first_batch_seconds", "peak_megabytes")):
            report[measure] = {
                name: statistics.median(run[at] for run in runs) for name, runs in starts.items()
            }
        for batch_size in (16, 256):
            loaders = {kind: loader(kind, folders["small"], vocab, batch_size) for kind in ("read", "stream")}
            rounds = [
                {kind: speed(each, flags.examples) for kind, each in loaders.items()}
                for _ in range(flags.rounds)
            ]
            report[f"examples_per_second_at_{batch_size}"] = {
                kind: statistics.median(speeds[kind] for speeds in rounds) for kind in loaders
            }
    for figures in report.values():
        first, second = figures.values()
        figures["ratio"] = second / first
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
