"""All that the loader knows of data."""

import hashlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from tfpipe.errors import DataError
from tfpipe.sources.fields import Texts

if TYPE_CHECKING:
    from tfpipe.sources.stored_ids import StoredIds

Records = dict[str, tf.Tensor]

_RECORDS_AT_ONCE = 1024

# Our graph code has no Python control flow on tensors, and rewriting it would only delay the first batch.
# The decorator covers every function that a dataset traces below it.
without_autograph = tf.autograph.experimental.do_not_convert


class Source(ABC):
    """Numbered records, which the graph can read in any order.

    Attributes:
        name: What messages call it.
        skipped: The number of bad records that were left out.
        errors: What is wrong with them, for the first 10,000.
        stored_ids: The same records, encoded beforehand.
    """

    name = "the source"
    skipped = 0
    stored_ids: "StoredIds | None" = None
    errors: Sequence[DataError] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def gather(self, numbers: tf.Tensor) -> Records:
        """Reads the records with these [n] int64 numbers. Runs of consecutive numbers are fastest."""

    @without_autograph
    def windows(self, read: Callable[[tf.Tensor], Any] | None = None) -> tf.data.Dataset:
        """All records in order, many at a time: what `read`, by default `gather`, makes of their numbers."""
        return tf.data.Dataset.range(0, len(self), _RECORDS_AT_ONCE).map(
            lambda start: (read or self.gather)(
                tf.range(start, tf.minimum(start + _RECORDS_AT_ONCE, len(self)))
            ),
            num_parallel_calls=2,
            name="read",
        )

    def __iter__(self) -> Iterator[Texts]:
        for window in self.windows().as_numpy_iterator():
            for values in zip(*window.values(), strict=True):
                yield dict(zip(window, map(bytes.decode, values), strict=True))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the records in their order, whatever files hold them."""

        def hashes(numbers: tf.Tensor) -> tf.Tensor:
            records = self.gather(numbers)
            return tf.concat([tf.fingerprint(records[key]) for key in sorted(records)], 1)  # [n, 8 · keys]

        digest = hashlib.sha256()
        for window in self.windows(hashes).as_numpy_iterator():
            digest.update(window.tobytes())
        return digest.hexdigest()[:32]

    def __repr__(self) -> str:
        return f"<Source of {len(self):,} records: {self.name}>"


class Concatenated(Source):
    """Several sources, end to end."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *map(len, parts)], dtype=np.int64)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __iter__(self) -> Iterator[Texts]:
        return itertools.chain(*self._parts)

    def gather(self, numbers: tf.Tensor) -> Records:
        part_ids = tf.searchsorted(self._starts[1:], numbers, side="right")  # [n]
        places = tf.dynamic_partition(tf.range(tf.size(numbers)), part_ids, len(self._parts))
        pieces = [
            part.gather(tf.gather(numbers, at) - start)
            for part, at, start in zip(self._parts, places, self._starts, strict=False)
        ]
        return {key: tf.dynamic_stitch(places, [piece[key] for piece in pieces]) for key in pieces[0]}
