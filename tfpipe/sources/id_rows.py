"""Rows of int32 that Python makes once, and the graph then reads from the cache."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.sources.alarms import explained
from tfpipe.sources.cache import DELETE_IT, cached_with_findings
from tfpipe.sources.flat_store import FlatStore, Sizes, store_content, to_blocks
from tfpipe.text.counting import groups


class IdRows:
    """Made now or earlier: the `repr` of `recipe` says all that decides them.

    Attributes:
        findings: What `findings` gave once the rows were made.
    """

    def __init__(
        self,
        recipe: object,
        rows: Callable[[], Iterable[npt.ArrayLike]],
        findings: Callable[[], dict[str, Any]],
    ) -> None:
        count = 0

        def pieces() -> Iterator[tuple[bytes, Sizes]]:
            nonlocal count
            for group in groups(map(packed, rows())):
                count += len(group)
                yield to_blocks([(row,) for row in group])

        path, self.findings = cached_with_findings(
            ("flat rows", recipe),
            lambda: store_content(pieces()),
            lambda: findings() | {"rows": count},
            checks_itself=True,
        )
        self._store = FlatStore(path, self.findings["rows"], 1, DELETE_IT)
        self.alarms = [self._store.alarm]

    def __len__(self) -> int:
        return len(self._store)

    @cached_property
    def lengths(self) -> npt.NDArray[np.int64]:
        """Of each row."""
        with explained(self.alarms):
            numbers = np.array_split(np.arange(len(self)), 1 + len(self) // 2**16)
            return np.concatenate([self._store.locate(tf.constant(part))[0].sizes // 4 for part in numbers])

    def read(self, numbers: tf.Tensor) -> tf.Tensor:
        """[n] strings, for `decode_raw`."""
        return self._store.strings(self._store.locate(numbers)[0])


def packed(ids: npt.ArrayLike) -> bytes:
    return np.asarray(ids, "<i4").tobytes()
