"""All that the loader knows of data."""

import hashlib
import itertools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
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


def dataset_options() -> tf.data.Options:
    options = tf.data.Options()
    options.deterministic = True
    # The autotuner's thread can miss its cancellation, and then holds up an iterator's deletion for a minute.
    options.autotune.enabled = False
    # Keras makes iterators that it never reads. Started early, each would use up an epoch.
    options.experimental_warm_start = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return options


class Source(ABC):
    """Numbered records, which the graph can read in any order.

    Attributes:
        name: What messages call it.
        holds: "summaries" for pairs of texts, or "tokens", or "questions".
        skipped: The number of bad records that were left out.
        errors: What is wrong with them, for the first 10,000.
        stored_ids: The same records, encoded beforehand.
    """

    name = "the source"
    holds = "summaries"
    skipped = 0
    stored_ids: "StoredIds | None" = None
    errors: Sequence[DataError] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def gather(self, numbers: tf.Tensor) -> Records:
        """Reads the records with these [n] int64 numbers. Runs of consecutive numbers are fastest."""

    def draw(self, numbers: tf.Tensor, keys: tf.Tensor) -> Records:
        """`gather`, in a shuffled pass. Each record has the int64 key of its pass, to take chances by."""
        return self.gather(numbers)

    @property
    def weight(self) -> int:
        """Its size, for a blend that is given no weights."""
        return len(self)

    def map_fields(
        self, function: Callable[[Any], Any], fields: Iterable[str], *, sequences: bool = False
    ) -> "Source":
        """The same records, with `function` applied to each value under these keys, however deep.

        Example:
            source.map_fields(str.lower, ["question", "support"])

        Args:
            sequences: Gives it each innermost list whole, such as a list of tokens.
        """
        from tfpipe.sources.mapping import map_fields  # It is a source itself.

        return map_fields(self, function, fields, sequences)

    @without_autograph
    def windows(self, read: Callable[[tf.Tensor], Any] | None = None) -> tf.data.Dataset:
        """All records in order, many at a time: what `read`, by default `gather`, makes of their numbers."""
        return (
            tf.data.Dataset.range(0, len(self), _RECORDS_AT_ONCE)
            .map(
                lambda start: (read or self.gather)(
                    tf.range(start, tf.minimum(start + _RECORDS_AT_ONCE, len(self)))
                ),
                num_parallel_calls=2,
                name="read",
            )
            .with_options(dataset_options())
        )

    def for_scattered_reads(self) -> "Source":
        """The same records, in a form in which a lone one is cheap to read."""
        return self

    def record(self, number: int) -> Texts:
        """One record in Python, with any alternative references."""
        raise NotImplementedError

    def __getitem__(self, number: int) -> Texts:
        return self.record(range(len(self))[operator.index(number)])

    def __iter__(self) -> Iterator[Texts]:
        return map(self.record, range(len(self)))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the records in their order, whatever files hold them."""
        if self.holds != "summaries":
            return hashlib.sha256("".join(part.digest() for part in leaves(self)).encode()).hexdigest()[:32]

        def hashes(numbers: tf.Tensor) -> tf.Tensor:
            records = self.gather(numbers)
            return tf.concat([tf.fingerprint(records[key]) for key in sorted(records)], 1)  # [n, 8 · keys]

        digest = hashlib.sha256()
        for window in self.windows(hashes).as_numpy_iterator():
            digest.update(window.tobytes())
        return digest.hexdigest()[:32]

    def digest(self) -> str:
        """What stands for the records of a source that holds no summaries."""
        digest = hashlib.sha256()
        for record in self:
            digest.update(repr(record).encode())
        return digest.hexdigest()

    def __repr__(self) -> str:
        return f"<Source of {len(self):,} records: {self.name}>"


class Concatenated(Source):
    """Several sources, end to end."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self.parts, self.name, self.holds = parts, parts[0].name, parts[0].holds
        self.starts = np.cumsum([0, *map(len, parts)], dtype=np.int64)

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def weight(self) -> int:
        return sum(part.weight for part in self.parts)

    @property
    def ranges(self) -> list[range]:
        return [range(start, stop) for start, stop in itertools.pairwise(self.starts.tolist())]

    def for_scattered_reads(self) -> Source:
        return Concatenated([part.for_scattered_reads() for part in self.parts])

    def record(self, number: int) -> Texts:
        part = int(np.searchsorted(self.starts, number, side="right")) - 1
        return self.parts[part].record(number - self.starts[part])

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._from_each(lambda part: part.gather, numbers)

    def draw(self, numbers: tf.Tensor, keys: tf.Tensor) -> Records:
        return self._from_each(lambda part: part.draw, numbers, keys)

    def _from_each(
        self, reader: Callable[[Source], Callable[..., Records]], numbers: tf.Tensor, *rest: tf.Tensor
    ) -> Records:
        if len(self.parts) == 1:
            return reader(self.parts[0])(numbers, *rest)
        part_ids = tf.searchsorted(self.starts[1:], numbers, side="right")  # [n]
        places = tf.dynamic_partition(tf.range(tf.size(numbers)), part_ids, len(self.parts))
        pieces = [
            reader(part)(tf.gather(numbers, at) - start, *(tf.gather(values, at) for values in rest))
            for part, at, start in zip(self.parts, places, self.starts, strict=False)
        ]
        return {key: tf.dynamic_stitch(places, [piece[key] for piece in pieces]) for key in pieces[0]}


def leaves(source: Source) -> list[Source]:
    """The sources that it joins end to end, or else itself."""
    return (
        [leaf for part in source.parts for leaf in leaves(part)]
        if isinstance(source, Concatenated)
        else [source]
    )


def require_kind(source: Source, holds: str, user: str, fix: str) -> None:
    if source.holds != holds:
        raise DataError(source.name, f"it holds {source.holds}, and {user} needs {holds}", fix)


def joined(parts: Sequence[Source]) -> Source:
    return parts[0] if len(parts) == 1 else Concatenated(parts)
