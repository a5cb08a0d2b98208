"""Some of the records of a source."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.errors import DataError, DataWarning
from tfpipe.progress import Progress
from tfpipe.sources.fields import Texts
from tfpipe.sources.source import Records, Source, without_autograph


class Subset(Source):
    """`numbers` are in rising order. `skipped` counts the rest."""

    def __init__(self, source: Source, numbers: npt.NDArray[np.int64]) -> None:
        self.name, self.skipped = source.name, len(source) - len(numbers)
        self._source, self._numbers = source, tf.constant(numbers, tf.int64)

    def __len__(self) -> int:
        return len(self._source) - self.skipped

    def __iter__(self) -> Iterator[Texts]:
        kept = np.zeros(len(self._source), bool)
        kept[self._numbers] = True
        return (record for record, keep in zip(self._source, kept, strict=True) if keep)

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._source.gather(tf.gather(self._numbers, numbers))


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
