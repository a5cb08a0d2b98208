"""Rows of int32 that Python makes once, and the graph then reads from the cache."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.sources.alarms import explained
from tfpipe.sources.cache import DELETE_IT, cached_with_findings
from tfpipe.sources.flat_store import FlatStore, Sizes, store_content, to_blocks

_ROWS_AT_ONCE = 256
_NO_LIMIT = 2**31 - 1


class IdRows:
    """Made now or earlier: the `repr` of `recipe` says all that decides them. A row has so many `parts`.

    Attributes:
        findings: What `findings` gave once the rows were made.
    """

    def __init__(
        self,
        recipe: object,
        rows: Callable[[], Iterable[Sequence[npt.ArrayLike]]],
        findings: Callable[[], dict[str, Any]],
        parts: int = 1,
    ) -> None:
        count = 0

        def pieces() -> Iterator[tuple[bytes, Sizes]]:
            nonlocal count
            remaining = iter(rows())
            for group in iter(lambda: list(itertools.islice(remaining, _ROWS_AT_ONCE)), []):
                count += len(group)
                yield to_blocks([list(map(packed, row)) for row in group])

        path, self.findings = cached_with_findings(
            ("flat rows", recipe),
            lambda: store_content(pieces()),
            lambda: findings() | {"rows": count},
            checks_itself=True,
        )
        self._store = FlatStore(path, self.findings["rows"], parts, DELETE_IT)
        self.alarms = [self._store.alarm]

    def __len__(self) -> int:
        return len(self._store)

    @cached_property
    def lengths(self) -> npt.NDArray[np.int64]:
        """[rows, parts]"""
        with explained(self.alarms):
            groups = np.array_split(np.arange(len(self)), 1 + len(self) // 2**16)
            return np.hstack([self.lengths_of(tf.constant(group)) for group in groups]).T.astype(np.int64)

    def lengths_of(self, numbers: tf.Tensor) -> list[tf.Tensor]:
        """Returns the rows' lengths, as [n] int32 for each part."""
        return [part.lengths(_NO_LIMIT) for part in self._store.locate(numbers)]

    def padded(self, numbers: tf.Tensor) -> list[tf.Tensor]:
        """Returns the rows as [n, longest] int32 for each part, with zeros after the shorter ones."""
        parts = self._store.locate(numbers)
        return self._store.padded(parts, [part.lengths(_NO_LIMIT) for part in parts])

    def read(self, numbers: tf.Tensor, part: int = 0) -> tf.Tensor:
        """[n] strings, for `decode_raw`."""
        return self._store.strings(self._store.locate(numbers)[part])


def packed(ids: npt.ArrayLike) -> bytes:
    return np.asarray(ids, "<i4").tobytes()
