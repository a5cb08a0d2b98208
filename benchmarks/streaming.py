"""What `tfpipe.stream` costs: its speed, its start, resuming, a rank's CPU, and very many files.

    python -m benchmarks.streaming CNNDM_FOLDER [--megabytes 3000] [--only PART...]

The real records are repeated into shards of 30 MB.
"""

import gzip
import itertools
import json
import multiprocessing
import shutil
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import tfpipe
from benchmarks.command import parser_for, timed
from tfpipe.api import prepare
from tfpipe.bench import report
from tfpipe.bench.batches import Pipeline
from tfpipe.training.corpus.options import PrepareOptions

Figures = dict[str, float]

_SHARD_MEGABYTES = 30
_RANKS = 64
_PARTS = ["plain", "gzip", "prepared", "tiny"]


def write_shards(data: Path, folder: Path, megabytes: float, suffix: str = "") -> Path:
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
    records = itertools.islice(itertools.cycle(tfpipe.read(sorted(data.glob("*.bin")))), 2 * count)
    tfpipe.write(records, folder / "part.tfrecord", records_per_file=2)
    return folder


def task_for(data: Path) -> Any:
    """Whoever unpickles it imports TensorFlow, which then does not count towards the first batch."""
    return tfpipe.Summarize(tfpipe.Vocab.load(data / "vocab", max_size=50_000))


def loader(shards: Path | str, task: Any, **options: Any) -> Any:
    return tfpipe.Loader(tfpipe.stream(shards), task, **{"batch_size": 16, "epochs": None} | options)


def resumed(make: Callable[[], Any], state: Any) -> Any:
    (made := make()).load_state_dict(state)
    return made


def of_folder(folder: Path, task: Any, **options: Any) -> Any:
    return tfpipe.Loader(tfpipe.load(folder)["train"], task, **{"batch_size": 16, "epochs": None} | options)


def state_after(make: Callable[[], Any], batch: int) -> Any:
    made = make()
    next(made.batches(batch))
    return made.state_dict()


def epoch(make: Callable[[], Any]) -> Figures:
    started = time.perf_counter()
    records = sum(len(batch["enc_lens"]) for batch in make())
    return {"records": records, "seconds": time.perf_counter() - started}


def _start() -> None:
    warnings.simplefilter("ignore", tfpipe.DataWarning)  # Of the few empty articles.


def alone(job: Callable[[], Any]) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start) as process:
        return process.submit(job).result()


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data", type=Path, help="A folder with *.bin and vocab.")
    parser.add_argument("--megabytes", type=float, default=3000)
    parser.add_argument("--tiny-shards", type=int, default=20_000)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    flags = parser.parse_args()
    task, figures = task_for(flags.data), dict[str, Any]()
    one_rank: dict[str, Any] = {"rank": 5, "world_size": _RANKS, "batch_size": 16 * _RANKS}
    with tempfile.TemporaryDirectory() as scratch:
        for kind, suffix in {"plain": "", "gzip": ".gz"}.items():
            if kind not in flags.only:
                continue
            large = write_shards(flags.data, Path(scratch, kind), flags.megabytes, suffix)
            tenth = write_shards(flags.data, Path(scratch, f"{kind}-tenth"), flags.megabytes / 10, suffix)
            make, near_the_end = (
                partial(loader, large, task),
                round(0.95 * flags.megabytes * 1e6 / 4200 / 16),
            )
            sides: dict[str, Pipeline] = {
                "stream": make,
                "a tenth of the data": partial(loader, tenth, task),
                "resumed near the end": partial(
                    resumed, make, alone(partial(state_after, make, near_the_end))
                ),
                f"one of {_RANKS} ranks": partial(make, sharding="files", **one_rank),
            }
            figures[kind] = report.as_json(timed(sides, flags))
            shutil.rmtree(large)
        if "prepared" in flags.only:
            shards = write_shards(flags.data, Path(scratch, "text"), flags.megabytes / 10)
            prepare(
                {"train": shards},
                folder := Path(scratch, "prepared"),
                PrepareOptions(vocab=flags.data / "vocab"),
            )
            sides = {"one rank": partial(of_folder, folder, task)}
            sides[f"one of {_RANKS} ranks"] = partial(of_folder, folder, task, **one_rank)
            sides[f"one of {_RANKS} ranks, by files"] = partial(
                of_folder, folder, task, sharding="files", **one_rank
            )
            figures["prepared"] = report.as_json(timed(sides, flags))
        if "tiny" in flags.only:
            tiny = write_tiny_shards(flags.data, Path(scratch, "tiny"), flags.tiny_shards)
            figures["tiny shards"] = alone(partial(epoch, partial(loader, tiny, task, epochs=1)))
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
