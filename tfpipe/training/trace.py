"""Recording a profile in which TensorBoard finds the steps, and reading our own figures from it."""

import importlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.core.storage import atomic
from tfpipe.training.layers.backend import BACKEND

STAGES = ("order", "read", "parse", "tokenize", "unpack", "extend_ids", "sort", "cut")

_STEP = "train"
_READ = "ToSingleElementOp"  # It works on another thread, outside its name scope.
_WAIT = ("IteratorGetNextOp::DoCompute", "IteratorGetNextAsOptionalOp::DoCompute")


class _Event(NamedTuple):
    name: str
    start: float  # In seconds.
    end: float


def require_tensorflow() -> None:
    if BACKEND != "tensorflow":
        raise ConfigError(f"The profiler is TensorFlow's, and Keras is on {BACKEND}.\nUnset KERAS_BACKEND.")


def start(logdir: Path) -> None:
    # At the usual level, operations that have been cheap so far are left out.
    tf.profiler.experimental.start(str(logdir), tf.profiler.experimental.ProfilerOptions(host_tracer_level=3))


def step(number: int) -> Any:
    """A context manager. Without `_r`, TensorBoard does not take it for a step."""
    return tf.profiler.experimental.Trace(_STEP, step_num=number, _r=1)


def stop(logdir: Path) -> "Trace":
    tf.profiler.experimental.stop()
    path = max(logdir.glob("plugins/profile/*/*.xplane.pb"), key=lambda path: path.stat().st_mtime)
    space = importlib.import_module("tensorflow.tsl.profiler.protobuf.xplane_pb2").XSpace()
    space.ParseFromString(path.read_bytes())
    # TensorBoard would take each turn of the decoder's loop for a step, and then find no steps at all.
    for statistic in (each for plane in space.planes for each in plane.stat_metadata.values()):
        if statistic.name == "iter_num":
            statistic.name = "iteration"
    with atomic(path) as draft:
        draft.write_bytes(space.SerializeToString())
    return Trace(space)


class Trace:
    def __init__(self, space: Any) -> None:
        self._threads = [
            list(_events(plane, line))
            for plane in space.planes
            if "CPU" in plane.name
            for line in plane.lines
        ]

    @property
    def input_wait_fraction(self) -> float:
        """The share of the steps' time in which they waited for a batch."""
        events = [event for thread in self._threads for event in thread]
        steps = [event for event in events if event.name == _STEP or event.name.startswith(f"{_STEP} ")]
        waits = [event for event in events if event.name in _WAIT]
        waited = sum(
            max(0, min(wait.end, end) - max(wait.start, start)) for wait in waits for _, start, end in steps
        )
        return waited / sum(end - start for _, start, end in steps)

    @property
    def stage_seconds(self) -> dict[str, float]:
        """The time of the operations in each of the loader's name scopes, over all threads."""
        seconds: dict[str, float] = defaultdict(float)
        for thread in self._threads:
            busy_until = 0.0
            for name, start, end in sorted(thread, key=lambda event: event.start):
                stage = "read" if name.startswith(_READ) else name.rpartition(":")[0].partition("/")[0]
                if stage in STAGES and start >= busy_until:
                    seconds[stage] += end - start
                    busy_until = end
        return {stage: seconds[stage] for stage in STAGES if stage in seconds}


def _events(plane: Any, line: Any) -> Iterator[_Event]:
    names = {key: metadata.name for key, metadata in plane.event_metadata.items()}
    for event in line.events:
        start = line.timestamp_ns / 1e9 + event.offset_ps / 1e12
        yield _Event(names[event.metadata_id], start, start + event.duration_ps / 1e12)
