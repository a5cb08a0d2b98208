"""The records of a source that a task can use."""

import warnings

import numpy as np
import tensorflow as tf

from tfpipe.errors import DataError, DataWarning
from tfpipe.progress import Progress
from tfpipe.sources.source import Records, Source, without_autograph
from tfpipe.tasks.task import Task


class Usable(Source):
    """Finding them beforehand is what makes an epoch's length, and each batch's place, known."""

    @without_autograph
    def __init__(self, source: Source, task: Task) -> None:
        self.name = source.name
        self._source = source
        verdicts, done = [], 0
        with Progress(f"Checking {source.name}", len(source)) as progress:
            for verdict in source.windows().map(task.usable).as_numpy_iterator():
                verdicts.append(verdict)
                done += len(verdict)
                progress.update(done)
        unusable = np.flatnonzero(~np.concatenate(verdicts))
        self.skipped = len(unusable)
        self._usable_before_each_gap = tf.constant(unusable - np.arange(self.skipped), tf.int64)
        report_unusable(source.name, task, self.skipped, len(source))

    def __len__(self) -> int:
        return len(self._source) - self.skipped

    def gather(self, numbers: tf.Tensor) -> Records:
        gaps_passed = tf.searchsorted(self._usable_before_each_gap, numbers, side="right", out_type=tf.int64)
        return self._source.gather(numbers + gaps_passed)


def report_unusable(name: str, task: Task, unusable: int, total: int) -> None:
    if unusable == total:
        raise DataError(name, f"every record has {task.unusable}", "Check the file and its fields.")
    if unusable:
        message = f"{name}: skipped {unusable:,} of {total:,} records with {task.unusable}."
        warnings.warn(message, DataWarning, stacklevel=2)
