"""Leaving out the records that a task cannot use."""

import sys
import warnings
from collections.abc import Callable
from typing import overload

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.core.errors import DataWarning, counted
from tfpipe.data.alarms import Gauge
from tfpipe.data.records import Records, select_rows
from tfpipe.data.source import Source, Subset
from tfpipe.data.stream import Chunk, Epoch, Stream
from tfpipe.files.scan import report_unusable

Usable = Callable[[Records], tf.Tensor]


@overload
def keep_usable(source: Source, is_usable: Usable, fault: str) -> Source: ...
@overload
def keep_usable(source: Stream, is_usable: Usable, fault: str) -> Stream: ...
def keep_usable(source: Stream, is_usable: Usable, fault: str) -> Stream:
    """Leaves out unusable records: of a source now, to fix each batch's place; of a stream when read."""
    if not isinstance(source, Source):
        return UsableStream(source, is_usable, fault)
    usable = Subset(source, np.flatnonzero(source.measure(is_usable, "Checking")))
    report_unusable(source.name, fault, len(source) - len(usable), len(source))
    return usable


class UsableStream(Stream):
    """Counts the records that it leaves out. Python cannot warn from the graph, so the first is printed."""

    def __init__(self, stream: Stream, is_usable: Usable, fault: str) -> None:
        self._follow(stream)
        self._stream, self._is_usable, self._fault = stream, is_usable, fault
        self._unusable = Gauge()

    @property
    def unusable(self) -> int:
        """The most that any pass has met so far."""
        return int(self._unusable.get())

    def warn_of_skipped(self) -> None:
        super().warn_of_skipped()
        if count := self.unusable:
            message = f"{self.name}: skipped {counted(count, 'record')} with {self._fault}."
            warnings.warn(message, DataWarning, stacklevel=2)

    @property
    def fingerprint(self) -> str:
        return self._stream.fingerprint

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        def select(chunk: Chunk) -> tuple[Chunk, tf.Tensor]:
            is_usable = self._is_usable(chunk.records)
            return Chunk(chunk.place, select_rows(chunk.records, is_usable)), tf.math.count_nonzero(
                ~is_usable
            )

        def count(before: tf.Tensor, selected: tuple[Chunk, tf.Tensor]) -> tuple[tf.Tensor, Chunk]:
            total, known = before + selected[1], self._unusable.get()
            tf.cond((known == 0) & (total > 0), self._tell, tf.no_op)
            self._unusable.set(tf.maximum(total, known))
            return total, selected[0]

        return self._stream.chunks(epoch).map(select, num_parallel_calls=2).scan(np.int64(0), count)

    def _tell(self) -> tf.Operation:
        return tf.print(f"{self.name}: records with {self._fault} are skipped.", output_stream=sys.stderr)


def unusable_in(stream: Stream) -> int:
    """The records that it and its parents have left out in one pass, so far."""
    return stream.unusable if isinstance(stream, UsableStream) else sum(map(unusable_in, stream.parents))


def spread(numbers: npt.NDArray[np.int64], at_most: int) -> npt.NDArray[np.int64]:
    """An even sample."""
    return numbers[np.linspace(0, len(numbers) - 1, min(at_most, len(numbers)), dtype=int)]
