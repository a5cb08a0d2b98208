"""Integers that are worked out once, kept in the cache, and read in the graph through a memory map."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfpipe.core.cache import cached
from tfpipe.data.flat_store import mapped_rows

_WRITTEN_AT_ONCE = 2**20


class Table:
    """What `make` gives, flat and end to end. The `repr` of `recipe` says all that decides it."""

    def __init__(self, recipe: object, make: Callable[[], Iterable[np.ndarray]], folder: Path | None) -> None:
        self._path = stored_integers(recipe, make, folder)
        self._gather = mapped_rows(self._path, tf.int64, [self._path.stat().st_size // 8])

    def __call__(self, places: tf.Tensor) -> tf.Tensor:
        return self._gather(places)

    def rows(self, starts: tf.Tensor, width: int) -> list[tf.Tensor]:
        """Returns the columns of the rows that start at these [n] places."""
        places = tf.range(width, dtype=tf.int64)[:, None] + starts
        return tf.unstack(tf.reshape(self(tf.reshape(places, [-1])), [width, -1]), width)


def stored_integers(recipe: object, make: Callable[[], Iterable[np.ndarray]], folder: Path | None) -> Path:
    def content() -> Iterator[bytes]:
        for values in map(np.ravel, make()):
            for start in range(0, len(values), _WRITTEN_AT_ONCE):
                yield values[start : start + _WRITTEN_AT_ONCE].astype("<i8").tobytes()

    return cached(recipe, content, folder)
