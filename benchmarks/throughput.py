"""Times tfpipe and its alternatives on the same records, after checking that they give the same ids.

    python -m benchmarks.throughput [PATH] [--raw] [--peers] [--out FILE]

PATH is a folder with `vocab` and tokenised records, or with --raw any records. Without it, a corpus of
CNN/Daily Mail's shape is generated. Batches are pulled from Python. The rounds take turns, so that a
change in the machine's load falls on all alike. To use fewer cores, start it under `taskset`.
"""

import argparse
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a plain script.

import numpy as np
import psutil

import tfpipe
from benchmarks.memory import Pipeline, peak_megabytes
from benchmarks.tight import CEILING, Batch

_ENDLESS = 10**6
_SETTLE_SECONDS = 0.1
_LEAST_BATCHES = 256  # Or a stretch could be served whole from what was made ahead.


class Runner:
    """One pipeline's endless stream, which is timed a stretch at a time."""

    def __init__(self, pipeline: Pipeline, batch_size: int) -> None:
        others = set(psutil.Process().children(True))
        started = time.perf_counter()
        self._batches: Iterator[Batch] = iter(pipeline(batch_size, _ENDLESS))
        next(self._batches)
        self.figures: dict[str, Any] = {"first_batch_seconds": time.perf_counter() - started}
        self._batch_size = batch_size
        self._processes = [psutil.Process(), *set(psutil.Process().children(True)) - others]

        rows = real = positions = 0.0
        for batch in itertools.islice(self._batches, 4096 // batch_size):
            for mask in (np.asarray(batch[key]) for key in batch if key.endswith("padding_mask")):
                rows, real, positions = rows + len(mask) / 2, real + float(mask.sum()), positions + mask.size
        self._tokens_per_example = real / max(rows, 1)
        self.figures["padding_share"] = 1 - real / positions if positions else None
        self._wait_until_idle()

    def time(self, examples: int) -> None:
        """The CPU time of a stretch runs from one full buffer to the next, so none of it is hidden."""
        cpu_started = self._cpu_seconds()
        self._take(examples // 2)  # What was made ahead.
        started = time.perf_counter()
        self._take(examples)
        speed = examples / (time.perf_counter() - started)
        self._wait_until_idle()
        for name, value in (
            ("examples_per_second", speed),
            ("tokens_per_second", speed * self._tokens_per_example),
            ("cpu_microseconds", 1e6 * (self._cpu_seconds() - cpu_started) / (examples + examples // 2)),
        ):
            self.figures.setdefault(name, []).append(value)

    def _take(self, examples: int) -> None:
        for _ in itertools.islice(self._batches, examples // self._batch_size):
            pass

    def _cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes)

    def _wait_until_idle(self) -> None:
        before = -1.0
        while (now := self._cpu_seconds()) - before > _SETTLE_SECONDS / 3:
            before = now
            time.sleep(_SETTLE_SECONDS)


def print_table(batch_size: str, results: dict[str, dict[str, Any]]) -> None:
    columns = "examples/s  slowest  fastest   tokens/s  CPU µs  first s peak MB  padding"
    print(f"\n{'Batch ' + batch_size:38}{columns}")
    for name, figures in results.items():
        speeds, padding = figures["examples_per_second"], figures["padding_share"]
        tokens, cpu = (statistics.median(figures[key]) for key in ("tokens_per_second", "cpu_microseconds"))
        spread = f"{statistics.median(speeds):10,.0f}{min(speeds):9,.0f}{max(speeds):9,.0f}"
        costs = f"{cpu:8.0f}{figures['first_batch_seconds']:9.1f}"
        costs += f"{figures['peak_megabytes']:8,.0f}" if "peak_megabytes" in figures else " " * 8
        print(f"{name:38}{spread}{tokens:11,.0f}{costs}{'' if padding is None else format(padding, '9.1%')}")


def run(args: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    # Workers import this file again, and must not wait for TensorFlow.
    from benchmarks.newslike import write_newslike
    from benchmarks.pipelines import Pipelines, RawPipelines, check_same_ids

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if (folder := args.path) is None:
        write_newslike(folder := scratch / "newslike", 2048)

    def make(name: str, records: int) -> Pipelines | RawPipelines:
        pipelines = (RawPipelines if args.raw else Pipelines)(folder, scratch / name, records)
        if args.peers:
            pipelines.add_peers(cores)
        return pipelines

    check_same_ids(make("check", 2048))
    print("All give the same ids.", file=sys.stderr)
    pipelines, results = make("time", args.examples), {}
    for batch_size in args.batch_size:
        runners = {name: Runner(pipeline, batch_size) for name, pipeline in pipelines.items()}
        examples = max(args.examples, _LEAST_BATCHES * batch_size)
        for _, (name, runner) in itertools.product(range(args.rounds), runners.items()):
            # Ours work ahead by whole windows, so they need a long stretch, as do the fastest others.
            is_ours = name.startswith(("tfpipe", CEILING))
            is_fastest = "ids" in name and not name.endswith("workers") and not name.startswith("Grain")
            runner.time(4 * examples if is_fastest else examples if is_ours else examples // 4)
        if args.memory:
            with ThreadPoolExecutor(cores) as pool:
                measure = partial(peak_megabytes, batch_size=batch_size, examples=args.examples)
                for name, peak in zip(pipelines, pool.map(measure, pipelines.values()), strict=True):
                    runners[name].figures["peak_megabytes"] = peak
        results[str(batch_size)] = {name: runner.figures for name, runner in runners.items()}
        print_table(str(batch_size), results[str(batch_size)])
    return {"cores": cores, "batch_sizes": results}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", nargs="?", type=Path)
    parser.add_argument(
        "--raw", action="store_true", help="tokenise too; tokenised records are detokenised first"
    )
    parser.add_argument("--batch-size", type=int, nargs="+", default=[16, 256])
    parser.add_argument("--examples", type=int, default=32_768, help="in a stretch of tfpipe on text")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", action="store_true", help="add other libraries: needs the bench extra")
    parser.add_argument("--memory", action="store_true", help="run each again alone, for its peak memory")
    parser.add_argument("--out", type=Path, help="write every figure as JSON")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TFPIPE_CACHE"] = scratch
        results = run(args, Path(scratch))
    if args.out:
        args.out.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    try:
        main()
    except tfpipe.Error as error:
        raise SystemExit(str(error)) from None
