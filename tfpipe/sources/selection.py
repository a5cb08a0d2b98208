"""Some of the records of a source."""

import warnings
from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.errors import DataError, DataWarning
from tfpipe.progress import Progress
from tfpipe.sources.fields import Texts
from tfpipe.sources.source import Records, Source, without_autograph


class Subset(Source):
    """`numbers` are distinct, and in rising order. `skipped` counts the rest."""

    def __init__(self, source: Source, numbers: npt.NDArray[np.int64]) -> None:
        self.name, self.holds, self.skipped = source.name, source.holds, len(source) - len(numbers)
        self._source, self._numbers = source, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def for_scattered_reads(self) -> Source:
        return Subset(self._source.for_scattered_reads(), self._numbers)

    def record(self, number: int) -> Texts:
        return self._source.record(self._numbers[number])

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._source.gather(tf.gather(self._numbers, numbers) if self.skipped else numbers)


def spread(numbers: npt.NDArray[np.int64], at_most: int) -> npt.NDArray[np.int64]:
    """An even sample."""
    return numbers[np.linspace(0, len(numbers) - 1, min(at_most, len(numbers)), dtype=int)]


@without_autograph
def measure(source: Source, function: Callable[[Records], tf.Tensor], label: str) -> npt.NDArray[np.int64]:
    """One value for each record."""
    parts, done = [], 0
    with Progress(f"{label} {source.name}", len(source)) as progress:
        for part in source.windows(lambda numbers: function(source.gather(numbers))).as_numpy_iterator():
            parts.append(part)
            progress.update(done := done + len(part))
    return np.concatenate(parts)


def keep_usable(source: Source, is_usable: Callable[[Records], tf.Tensor], fault: str) -> Subset:
    """Finding them beforehand is what makes an epoch's length, and each batch's place, known."""
    usable = Subset(source, np.flatnonzero(measure(source, is_usable, "Checking")))
    report_unusable(source.name, fault, usable.skipped, len(source))
    return usable


def report_unusable(name: str, fault: str, unusable: int, total: int) -> None:
    if unusable == total:
        raise DataError(name, f"every record has {fault}", "Check the file and its fields.")
    if unusable:
        message = f"{name}: skipped {unusable:,} of {total:,} records with {fault}."
        warnings.warn(message, DataWarning, stacklevel=2)
