"""Rows of int32 that Python makes once, and the graph then reads from the cache."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.sources.byte_ranges import Mapped
from tfpipe.sources.cache import cached_with_findings


class IdRows:
    """Made now or earlier: the `repr` of `recipe` says all that decides them.

    Attributes:
        lengths: Of each row.
        findings: What `findings` gave once the rows were made.
    """

    def __init__(
        self,
        recipe: object,
        rows: Callable[[], Iterable[npt.ArrayLike]],
        findings: Callable[[], dict[str, Any]],
    ) -> None:
        lengths = array("i")

        def content() -> Iterator[bytes]:
            for row in map(packed, rows()):
                lengths.append(len(row) // 4)
                yield row
            yield packed(np.append(lengths, len(lengths)))

        path, self.findings = cached_with_findings(("rows", recipe), content, findings)
        stored = np.memmap(path, "<i4", "r")
        self.lengths = np.array(stored[-1 - stored[-1] : -1], np.int64)
        self._file, self._edges = Mapped(path), tf.constant(4 * np.cumsum(np.append(0, self.lengths)))

    def read(self, numbers: tf.Tensor) -> tf.Tensor:
        """[n] strings, for `decode_raw`."""
        starts = tf.gather(self._edges, numbers)
        return self._file.read(starts, tf.gather(self._edges, numbers + 1) - starts)


def packed(ids: npt.ArrayLike) -> bytes:
    return np.asarray(ids, "<i4").tobytes()
