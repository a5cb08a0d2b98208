"""Whether training waits for its input, and where the input's time goes."""

import itertools
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfpipe.loader.loader import Loader
from tfpipe.training import trace

_INPUT_BOUND_FROM = 0.1
_TRACED_STEPS = 3
_TIMED_WINDOWS = 4


@dataclass(frozen=True)
class Diagnosis:
    steps: int
    model_seconds: float  # For one batch, as are the next two.
    input_seconds: float  # With the machine to itself.
    stage_seconds: dict[str, float]  # Of CPU time.
    input_wait_fraction: float
    verdict: str
    advice: str


def diagnose(
    model: keras.Model, loader: Loader, dataset: tf.data.Dataset, logdir: Path, steps: int, length_flag: str
) -> Diagnosis:
    """Trains `model` on `dataset`, an endless one from `loader`. Times are taken with the profiler off."""
    trace.require_tensorflow()
    model.make_train_function()
    waits, computes = zip(*itertools.islice(_timed_steps(model, dataset), 2, 2 + steps), strict=True)
    input_seconds = _input_seconds(loader, dataset)

    batches = iter(dataset)
    trace.start(logdir)
    try:
        next(batches)  # A few steps seldom span the encoding of a window, but the first batch does.
        for number in range(_TRACED_STEPS):
            with trace.step(number):
                float(model.train_function(batches)["loss"])
    finally:
        shares = trace.stop(logdir).stage_seconds

    model_seconds, wait = statistics.median(computes), sum(waits) / (sum(waits) + sum(computes))
    stages = {stage: input_seconds[1] * seconds / sum(shares.values()) for stage, seconds in shares.items()}
    # A short run lives on what was prefetched, so the two speeds count as well as the wait that was seen.
    is_input_bound = max(wait, 1 - model_seconds / input_seconds[0]) >= _INPUT_BOUND_FROM
    verdict = "input-bound" if is_input_bound else "model-bound"
    advice = _faster_input(loader, stages) if is_input_bound else _faster_model(length_flag)
    return Diagnosis(steps, model_seconds, input_seconds[0], stages, wait, verdict, advice)


def _timed_steps(model: keras.Model, dataset: tf.data.Dataset) -> Iterator[tuple[float, float]]:
    batches: Any = iter(model.distribute_strategy.experimental_distribute_dataset(dataset))
    while True:
        started = time.perf_counter()
        batch = next(batches)
        arrived = time.perf_counter()
        float(model.train_function(iter([batch]))["loss"])
        yield arrived - started, time.perf_counter() - arrived


def _input_seconds(loader: Loader, dataset: tf.data.Dataset) -> tuple[float, float]:
    """The time and the CPU time of a batch, over whole windows."""
    count = _TIMED_WINDOWS * min(loader.window_batches, loader.steps_per_epoch or loader.window_batches)
    batches = iter(dataset)
    next(batches)
    for _ in itertools.islice(batches, count // 2):  # What was made ahead.
        pass
    started, cpu_started = time.perf_counter(), time.process_time()
    for _ in itertools.islice(batches, count):
        pass
    return (time.perf_counter() - started) / count, (time.process_time() - cpu_started) / count


def _faster_model(length_flag: str) -> str:
    device = "More GPUs" if tf.config.list_logical_devices("GPU") else "A GPU"
    return f"Faster input would not help. {device} would, or a lower {length_flag} or --hidden-dim."


def _faster_input(loader: Loader, stages: dict[str, float]) -> str:
    if loader.batching == "bucket":
        return "Use --batching window, which is over twice as fast."
    if not any(part.is_opaque for part in loader.usable):
        return "Stored ids need no string work: run `tfpipe prepare`, or `tfpipe upgrade` on an older folder."
    if max(stages, key=stages.__getitem__, default="") == "read":
        return "Reading is the slowest stage. Move the data to a local disk."
    return "Give the job more cores, or move the encoding to other machines with --service."
