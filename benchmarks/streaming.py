"""What `tfpipe.stream` costs: its speed, its start, resuming, a rank's CPU, and very many files.

    python -m benchmarks.streaming CNNDM_FOLDER [--against CHECKOUT] [--megabytes 3000]

The real records are repeated into shards of 30 MB. Each figure is the median of rounds in which the sides
take turns, and each turn is a new process.
"""

import argparse
import gzip
import itertools
import json
import multiprocessing
import resource
import shutil
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import psutil

Figures = dict[str, float]

_SHARD_MEGABYTES = 30
_RANKS = 64


def write_shards(data: Path, folder: Path, megabytes: float, suffix: str = "") -> Path:
    import tfpipe

    source = tfpipe.read(sorted(data.glob("*.bin")))
    size = statistics.mean(len((record["article"] + record["abstract"]).encode()) for record in source)
    records = itertools.islice(itertools.cycle(source), round(min(megabytes, _SHARD_MEGABYTES) * 1e6 / size))
    (first,) = tfpipe.write(records, folder / "0.tfrecord")
    if suffix:
        first.with_name(f"{first.name}{suffix}").write_bytes(gzip.compress(first.read_bytes(), 6))
        first.unlink()
        first = first.with_name(f"{first.name}{suffix}")
    for number in range(1, round(megabytes / _SHARD_MEGABYTES)):
        shutil.copyfile(first, folder / f"{number}.tfrecord{suffix}")
    return folder


def write_tiny_shards(data: Path, folder: Path, count: int) -> Path:
    import tfpipe

    records = itertools.islice(itertools.cycle(tfpipe.read(sorted(data.glob("*.bin")))), 2 * count)
    tfpipe.write(records, folder / "part.tfrecord", records_per_file=2)
    return folder


def loader(shards: Path | str, vocab: Path, opener: str = "stream", **options: Any) -> Any:
    import tfpipe

    task = tfpipe.Summarize(tfpipe.Vocab.load(vocab, max_size=50_000))
    return tfpipe.Loader(
        getattr(tfpipe, opener)(shards), task, **{"batch_size": 16, "epochs": None} | options
    )


def take(batches: Iterator[Any], examples: int) -> int:
    taken = 0
    while taken < examples:
        taken += len(next(batches)["enc_lens"])
    return taken


def run(make: Callable[[], Any], examples: int, state: Any = None) -> Figures:
    """The first batch is timed from the path on, and the rest once what was made ahead is used up."""
    read, started = psutil.Process().io_counters().read_chars, time.perf_counter()
    made = make()
    if state:
        made.load_state_dict(state)
    next(batches := iter(made))
    first_batch, read = time.perf_counter() - started, psutil.Process().io_counters().read_chars - read
    take(batches, examples // 4)
    started, cpu = time.perf_counter(), time.process_time()
    taken = take(batches, examples)
    return {
        "first_batch_seconds": first_batch,
        "megabytes_read_by_then": read / 1e6,
        "examples_per_second": taken / (time.perf_counter() - started),
        "cpu_microseconds_per_example": (time.process_time() - cpu) / max(taken, 1) * 1e6,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
    }


def state_after(make: Callable[[], Any], batch: int) -> Any:
    made = make()
    next(made.batches(batch))
    return made.state_dict()


def epoch(make: Callable[[], Any]) -> Figures:
    started = time.perf_counter()
    records = sum(len(batch["enc_lens"]) for batch in make())
    return {"records": records, "seconds": time.perf_counter() - started}


def _start(checkout: str | None) -> None:
    if checkout:
        sys.path.insert(0, checkout)
    import tfpipe

    warnings.simplefilter("ignore", tfpipe.DataWarning)  # Of the few empty articles.
    _ = tfpipe.Loader, tfpipe.Summarize, tfpipe.stream  # Imports are not timed.


def alone(job: Callable[[], Any], checkout: str | None = None) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (checkout,)) as process:
        return process.submit(job).result()


def compare(sides: dict[str, Callable[[], Figures]], rounds: int) -> dict[str, Any]:
    """Each side's medians, and the median of each round's ratio to the first side."""
    turns = [{name: side() for name, side in sides.items()} for _ in range(rounds)]
    first = next(iter(sides))
    return {
        name: {
            figure: {
                "median": statistics.median(turn[name][figure] for turn in turns),
                "ratio": statistics.median(turn[name][figure] / turn[first][figure] for turn in turns),
            }
            for figure in turns[0][name]
        }
        for name in sides
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="A folder with *.bin and vocab.")
    parser.add_argument("--against", metavar="CHECKOUT", help="Another version to stream the same shards.")
    parser.add_argument("--megabytes", type=float, default=3000)
    parser.add_argument("--tiny-shards", type=int, default=20_000)
    parser.add_argument("--examples", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--only", nargs="+", choices=["plain", "gzip", "tiny"], default=["plain", "gzip", "tiny"]
    )
    flags = parser.parse_args()
    report: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:

        def side(
            shards: Path, state: Any = None, checkout: str | None = None, **options: Any
        ) -> Callable[[], Figures]:
            make = partial(loader, shards, flags.data / "vocab", **options)
            return partial(alone, partial(run, make, flags.examples, state), checkout)

        for kind, suffix in {"plain": "", "gzip": ".gz"}.items():
            if kind not in flags.only:
                continue
            large = write_shards(flags.data, Path(scratch, kind), flags.megabytes, suffix)
            tenth = write_shards(flags.data, Path(scratch, f"{kind}-tenth"), flags.megabytes / 10, suffix)
            near_the_end = round(0.95 * flags.megabytes * 1e6 / 4200 / 16)
            state = alone(partial(state_after, partial(loader, large, flags.data / "vocab"), near_the_end))
            ranks: dict[str, Any] = {
                "rank": 5,
                "world_size": _RANKS,
                "sharding": "files",
                "batch_size": 16 * _RANKS,
            }
            sides = {
                "stream": side(large),
                "a tenth of the data": side(tenth),
                "resumed near the end": side(large, state),
            }
            sides[f"one of {_RANKS} ranks"] = side(large, **ranks)
            if flags.against:
                sides["against"] = side(large, checkout=flags.against)
            report[kind] = compare(sides, flags.rounds)
            shutil.rmtree(large)
        if "tiny" in flags.only:
            tiny = write_tiny_shards(flags.data, Path(scratch, "tiny"), flags.tiny_shards)
            report["tiny shards"] = alone(
                partial(epoch, partial(loader, tiny, flags.data / "vocab", epochs=1))
            )
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
