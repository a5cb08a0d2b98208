"""Times pipelines. Each turn is a new process, so its start and its memory are its own."""

import math
import multiprocessing
import os
import pickle
import signal
import site
import statistics
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tfpipe.bench.batches import Pipeline, count_rows, count_tokens, endless, with_tuples
from tfpipe.core.errors import ConfigError, Error
from tfpipe.core.progress import Progress

Figures = dict[str, float]

_COUNTED_ROWS = 16_384
_POLL_SECONDS = 0.25


class Spread(NamedTuple):
    median: float
    least: float
    most: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.median(values), min(values), max(values))


Results = dict[str, dict[str, Spread]]  # Each pipeline's figures.


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def compare(pipelines: Mapping[str, Pipeline], rounds: int, seconds: float) -> Results:
    """The pipelines take turns, so that a change in the machine's load falls on all alike."""
    turns: dict[str, list[Figures]] = {name: [] for name in pipelines}
    with Progress("Timing", rounds * len(pipelines)) as progress:
        for done, name in enumerate([*pipelines] * rounds, 1):
            turns[name].append(measure(name, pipelines[name], seconds))
            progress.update(done)
    return {
        name: {figure: Spread.of([turn[figure] for turn in each]) for figure in each[0]}
        for name, each in turns.items()
    }


def measure(name: str, pipeline: Pipeline, seconds: float) -> Figures:
    """One turn. What `pipeline` imports when it is unpickled counts only towards `start_seconds`."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        (job := Path(scratch, "job")).write_bytes(pickle.dumps(pipeline))
        process = context.Process(target=_turn, args=(job, seconds, time.time(), theirs))
        usual = signal.signal(signal.SIGINT, signal.SIG_IGN)  # It inherits that, and leaves Ctrl-C to us.
        process.start()
        signal.signal(signal.SIGINT, usual)
        theirs.close()
        child, peak, result = psutil.Process(process.pid), 0, None
        try:
            with suppress(EOFError, psutil.NoSuchProcess):
                while process.is_alive() and not ours.poll(_POLL_SECONDS):
                    peak = max(peak, child.memory_info().rss)
                result = ours.recv() if ours.poll() else None
                peak = max(peak, child.memory_info().rss) + _bytes_of_workers(child)
        finally:
            _end(child)
            process.join()
    if not isinstance(result, dict):
        cause = result or f"its process ended with status {process.exitcode}"
        raise ConfigError(f"{name} could not be timed: {cause}")
    return result | {"peak_megabytes": peak / 1e6}


def _turn(job: Path, seconds: float, born: float, parent: Connection) -> None:
    """Sends the figures or the fault, and waits to be ended: an endless pipeline cannot be stopped."""
    with open(os.devnull, "wb") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    os.environ["TMPDIR"] = tempfile.tempdir = str(job.parent)  # It will have no time to tidy up.
    multiprocessing.set_start_method(None, force=True)  # A pipeline's workers start in the usual way.
    try:
        batches = endless(pickle.loads(job.read_bytes()))
        parent.send(_figures(batches, seconds, born))
    except Error as error:
        parent.send(str(error))
    except Exception as error:
        parent.send(_in_a_line(error))
    parent.poll(None)
    os._exit(1)  # The parent is gone.


def _in_a_line(error: Exception) -> str:
    """A worker's error has its cause on the last line. The place is the deepest outside any library."""
    first, *rest = str(error).strip().splitlines() or [""]
    cause = " ... ".join(f"{line:.300}" for line in [first, *rest[-1:]])
    others = (*site.getsitepackages(), str(Path(os.__file__).parent), str(Path(__file__).parents[1]))
    frames = [it for it in traceback.extract_tb(error.__traceback__) if not it.filename.startswith(others)]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {cause}{place}"


def _figures(batches: Iterator[Any], seconds: float, born: float) -> Figures:
    started = time.perf_counter()
    batches = with_tuples(batches)  # It waits for the first.
    figures = {"first_batch_seconds": time.perf_counter() - started, "start_seconds": time.time() - born}
    figures |= _contents(_for(batches, seconds))
    sum(map(count_rows, _for(batches, seconds / 2)))  # What was made ahead in the meantime.

    started, cpu = time.perf_counter(), _cpu_seconds()
    rows = sum(map(count_rows, _for(batches, seconds)))
    figures["examples_per_second"] = speed = rows / (time.perf_counter() - started)
    figures["cpu_microseconds"] = 1e6 * (_cpu_seconds() - cpu) / max(rows, 1)
    if "tokens_in_an_example" in figures:
        figures["tokens_per_second"] = speed * figures["tokens_in_an_example"]
    return figures


def _contents(batches: Iterator[Any]) -> Figures:
    """Counting tokens takes time, so it is done beforehand."""
    count = rows = tokens = positions = 0
    for batch in batches:
        real, size = count_tokens(batch)
        count, rows, tokens, positions = count + 1, rows + count_rows(batch), tokens + real, positions + size
        if rows >= _COUNTED_ROWS:
            break
    if not rows:
        raise ConfigError("its batches have no rows")
    of_tokens = (
        {"tokens_in_an_example": tokens / rows, "padding": 1 - tokens / positions} if positions else {}
    )
    return {"rows_in_a_batch": rows / count} | of_tokens


def _for(batches: Iterator[Any], seconds: float) -> Iterator[Any]:
    """At least one batch."""
    end, now = time.perf_counter() + seconds, -math.inf
    while now < end:
        yield next(batches)
        now = time.perf_counter()


def _cpu_seconds() -> float:
    """Of this process and its workers, also those that have ended."""
    total = time.process_time() + sum(os.times()[2:4])
    for worker in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(worker.cpu_times()[:2])
    return total


def _bytes_of_workers(process: psutil.Process) -> int:
    """What they do not share with it. Asking takes long enough to slow them, so it is done at the end."""
    size = 0
    for worker in process.children(recursive=True):
        with suppress(psutil.Error):
            size += worker.memory_full_info().uss
    return size


def _end(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                each.kill()
