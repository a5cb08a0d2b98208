"""Reading the way back to a place in a stream: with progress, and so that Ctrl-C stops it.

Python cannot interrupt a call into the graph. So another thread makes the call, and this one watches.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import tensorflow as tf

from tfpipe.core.progress import Progress
from tfpipe.data.alarms import Gauge

T = TypeVar("T")

_WHOLE = 10_000
_POLL_SECONDS = 0.1


class Replay:
    def __init__(self) -> None:
        self._done, self._is_stopped = Gauge(), Gauge()

    def note(self, done: tf.Tensor, total: tf.Tensor | int) -> None:
        """Reports from the graph, and fails there once nobody waits any more."""
        self._done.set(_WHOLE * tf.minimum(done, total) // tf.maximum(tf.cast(total, tf.int64), 1))
        tf.debugging.Assert(self._is_stopped.get() == 0, ["It was interrupted."])

    def skip(self, elements: tf.data.Dataset, count: tf.Tensor) -> tf.data.Dataset:
        def is_due(number: tf.Tensor, _: object) -> tf.Tensor:
            tf.cond(number < count, lambda: self.note(number, count), lambda: None)
            return number >= count

        return elements.enumerate().filter(is_due).map(lambda _, element: element)

    def watch(self, label: str, read: Callable[[], T]) -> T:
        with ThreadPoolExecutor(1) as thread, Progress(label, _WHOLE) as progress:
            result = thread.submit(read)
            try:
                while wait([result], _POLL_SECONDS).not_done:
                    progress.update(int(self._done.get()))
            except BaseException:
                self._is_stopped.set(1)
                raise
            return result.result()
