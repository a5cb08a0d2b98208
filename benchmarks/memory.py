"""A pipeline's peak memory, in a process of its own. It imports only what that pipeline needs."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor

import psutil

from benchmarks.tight import Batch

Pipeline = Callable[[int, int], Iterable[Batch]]  # From a batch size and a number of epochs.

_READINGS = 16


def peak_megabytes(pipeline: Pipeline, batch_size: int, examples: int) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run, pipeline, batch_size, examples).result()


def _run(pipeline: Pipeline, batch_size: int, examples: int) -> float:
    batches, readings = iter(pipeline(batch_size, 1)), []
    for _ in range(_READINGS):
        readings.append(_megabytes())
        for _ in itertools.islice(batches, -(-examples // batch_size // _READINGS)):
            pass
    return max(readings)


def _megabytes() -> float:
    """What this process has resident, and what its workers do not share with it."""
    own = psutil.Process()
    private = sum(worker.memory_full_info().uss for worker in own.children(recursive=True))
    return (own.memory_info().rss + private) / 1e6
