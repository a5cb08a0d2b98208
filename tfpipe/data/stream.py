"""The base of all data: records in a known order, many at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.processes import require_unforked
from tfpipe.data.alarms import Alarm, explained
from tfpipe.data.records import Records, as_dicts, count_records, no_records, select_rows
from tfpipe.data.replay import Replay
from tfpipe.data.seeds import key
from tfpipe.data.spec import RecordSpec
from tfpipe.data.transform import Transform
from tfpipe.files.fields import ALTERNATIVES, Texts

CHUNK_RECORDS = 256  # Enough to make the cost of calling an operation small.
PLACE_SIZE = 3

# Our graph code has no Python control flow on tensors, and rewriting it would only delay the first batch.
# The decorator covers every function that a dataset traces below it.
without_autograph = tf.autograph.experimental.do_not_convert


def dataset_options() -> tf.data.Options:
    options = tf.data.Options()
    options.deterministic = True
    # The autotuner's thread can miss its cancellation, and then holds up an iterator's deletion for a minute.
    options.autotune.enabled = False
    # They gain nothing on whole windows, and delay the first batch.
    options.experimental_optimization.apply_default_optimizations = False
    # Keras makes iterators that it never reads. Started early, each would use up an epoch.
    options.experimental_warm_start = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return options


class Epoch(NamedTuple):
    """All that decides one pass over a stream."""

    key: tf.Tensor | int = 0  # int64, from the seed and the epoch's number
    shuffle: bool = False
    shard: int = 0  # Which of `shards` parts of the data to read.
    shards: int = 1
    with_references: bool = False  # Adds the spec's `lists_beside` that it has, such as further references.
    is_a_look: bool = False  # Only its start is wanted, and the next pass must not lack that.
    start: Any = (0,) * PLACE_SIZE  # The place of the first chunk to give: int64, and all 0 at the start.
    share: float = 1  # Its weight in a blend, whose parts share their memory.
    replay: Replay | None = None  # Watches what must be read to get to `start`.

    def skip(self, elements: tf.data.Dataset, count: tf.Tensor) -> tf.data.Dataset:
        return self.replay.skip(elements, count) if self.replay else elements.skip(count)


class Chunk(NamedTuple):
    """Some records, and the place from which a pass gives them and the rest again.

    The first number of a place means the same to any number of ranks. The others count on from it.
    """

    place: tf.Tensor  # [PLACE_SIZE] int64. A blend's holds those of its parts.
    records: Records  # The record axis is first, and a list is ragged. There may be none.


class Stream(ABC):
    """Records of named fields, in a known order. It need not know how many there are.

    `tfpipe.stream` makes one. Iterating over it gives each record as a dict.

    Example:
        ```python
        records = tfpipe.stream("shards/train-*", keep=["id", "title"])
        records = records.filter(lambda r: tf.strings.length(r["title"]) > 20)
        next(iter(records))["id"]
        ```

    Attributes:
        name: What messages call it.
        holds: Its kind of record, for a task to check: "summaries", "tokens", or another.
        kept: The fields that travel into the batch, `sample_weight` among them.
        is_endless: Whether it is known never to end.
        is_opaque: Whether its records are packed, in the graph, in a form that only a task can read.
        alarms: Those that reading it can ring.
        parents: The streams whose records it passes on.
    """

    name = "the source"
    is_endless = False
    alarms: Sequence[Alarm] = ()
    parents: Sequence["Stream"] = ()
    place_size = PLACE_SIZE

    @abstractmethod
    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        """One pass, as `Chunk`s."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest that changes if the records or their order do."""

    @cached_property
    @without_autograph
    def spec(self) -> RecordSpec:
        """Our own streams set it. A user's may set the three views below, and its fields are traced."""
        # For the views that it left alone.
        self.spec = RecordSpec.of_plain(self.chunks(Epoch()).element_spec.records)
        return replace(self.spec, holds=self.holds, kept=tuple(self.kept), is_opaque=self.is_opaque)

    @cached_property
    def holds(self) -> str:
        return self.spec.holds

    @cached_property
    def kept(self) -> tuple[str, ...]:
        return self.spec.kept

    @cached_property
    def is_opaque(self) -> bool:
        return self.spec.is_opaque

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.spec.tensors)

    @property
    def skipped(self) -> int:
        """The number of bad records that were left out; of a stream, those that it has met so far."""
        return sum(parent.skipped for parent in self.parents)

    @property
    def errors(self) -> Sequence[DataError]:
        """What is wrong with them, for the first 10,000."""
        return [error for parent in self.parents for error in parent.errors]

    @property
    def seeks(self) -> bool:
        """Whether it gets to any place without reading much that lies before it."""
        return all(parent.seeks for parent in self.parents)

    def filter(self, function: Callable[[Records], tf.Tensor]) -> "Stream":
        """Leaves out some records.

        Example:
            ```python
            records.filter(lambda r: tf.strings.length(r["title"]) > 20)
            ```

        Args:
            function: Graph code from a dict of [n] fields to [n] bool.

        Returns:
            The records for which it is true. A `Source` stays one, after a pass over it.

        Raises:
            ConfigError: If `function` returns anything else, or draws random numbers.
        """
        return self._transformed("filter", function)

    def map(self, function: Callable[[Records], Records]) -> "Stream":
        """Changes each record. Fields that `function` adds reach the batch.

        Example:
            ```python
            records.map(lambda r: r | {"title": tf.strings.lower(r["title"])})
            ```

        Args:
            function: Graph code from a dict of [n] fields to another.

        Returns:
            The new records. A `Source` stays one.

        Raises:
            ConfigError: If `function` returns anything else, or draws random numbers.
        """
        return self._transformed("map", function)

    def random_map(self, function: Callable[[Records, tf.Tensor], Records]) -> "Stream":
        """Changes each record at random, anew in each epoch.

        The seeds follow from the loader's, so a resumed run draws the same numbers.

        Example:
            ```python
            def lowercase_some(r, seed):
                is_drawn = tf.random.stateless_uniform(tf.shape(r["title"]), seed) < 0.1
                return r | {"title": tf.where(is_drawn, tf.strings.lower(r["title"]), r["title"])}
            records.random_map(lowercase_some)
            ```

        Args:
            function: As for `map`, with a second argument: a seed for `tf.random.stateless_*`.

        Returns:
            A `Stream` of the new records.

        Raises:
            ConfigError: If `function` returns no such dict, or uses stateful random operations.
        """
        return self._transformed("random_map", function)

    def __iter__(self) -> Iterator[Texts]:
        """The records in file order, as dicts of Python values."""
        for records in self.scanned(dict, Epoch(with_references=True)):
            yield from as_dicts(records, self.spec.lists_beside)
        self.warn_of_skipped()

    def warn_of_skipped(self) -> None:
        """Counts what reading has left out so far. A source has said that when it was made."""
        for parent in self.parents:
            parent.warn_of_skipped()

    def skip_or_raise(self, error: DataError) -> None:
        """Treats a record that a task has found bad as its files' `on_error` says."""
        if len(self.parents) != 1:
            raise error
        self.parents[0].skip_or_raise(error)

    def earliest(self, places: Sequence[Sequence[int]]) -> Sequence[int]:
        """Returns a place from which any number of ranks get all that lies after these, one of each rank."""
        return min(place[0] for place in places), *[0] * (self.place_size - 1)

    def make_portable(self) -> None:
        """Lets a service's workers read it, or raises a `ConfigError` if they cannot."""
        for parent in self.parents:
            parent.make_portable()

    def require_repeatable(self, user: str) -> None:
        """Raises a `ConfigError` if two passes with one key might give other records."""
        for parent in self.parents:
            parent.require_repeatable(user)

    def first_records(self) -> Records:
        """Returns a few from the start, or none if there are none."""
        chunks = (chunk for chunk in self.scanned(dict, Epoch(is_a_look=True)) if count_records(chunk))
        return next(chunks, None) or no_records(self.spec.tensors)

    def scanned(self, function: Callable[[Records], Any], epoch: Epoch = Epoch()) -> Iterator[Any]:
        """What graph code makes of each chunk of one pass, as eager tensors. Damage is a `DataError`."""
        require_unforked()
        results = without_autograph(lambda: self.chunks(epoch).map(lambda it: function(it.records), 2))()
        with explained(self.alarms):
            yield from results.with_options(dataset_options())

    def __repr__(self) -> str:
        return f"<Stream of {', '.join(self.fields)}: {self.name}>"

    def _transformed(self, method: str, function: Callable[..., Any]) -> "Stream":
        return _Transformed(self, self._trace(method, function))

    def _trace(self, method: str, function: Callable[..., Any]) -> Transform:
        if self.is_opaque:
            cause = f"{method} takes fields of text, and {self.name} holds {self.holds}"
            raise ConfigError(f"{cause}.\n{self.spec.instead_of_map}")
        return Transform(method, function, self.spec)

    def _follow(self, parent: "Stream") -> None:
        """Makes it a stream that passes on the records of `parent`."""
        self.name, self.spec, self.parents = parent.name, parent.spec, [parent]
        self.is_endless, self.alarms = parent.is_endless, parent.alarms


class _Transformed(Stream):
    def __init__(self, parent: Stream, transform: Transform) -> None:
        self._follow(parent)
        self._parent, self._transform, self.spec = parent, transform, transform.spec
        self._outdated = parent.spec.outdated_by(transform.changed)
        self._lost = Alarm(lambda _: ConfigError(parent.spec.lost_in_a_map))
        self.alarms = [*self.alarms, self._lost]
        # Two transforms must not share their seeds.
        self._depth: int = parent._depth + 1 if isinstance(parent, _Transformed) else 1

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        def transform(place: tf.Tensor, records: Records) -> Records:
            seed = key(epoch.key, epoch.shard, self._depth, *tf.unstack(place), tf.range(2, dtype=tf.int64))
            fields = {name: records[name] for name in self._parent.fields}
            if not (beside := {name: records[name] for name in records if name not in fields}):
                return self._transform(fields, seed)
            if self._transform.method == "filter":
                return select_rows(records, self._transform.graph(fields))
            with tf.control_dependencies(self._require_unchanged(beside)):
                carried = {name: tf.identity(beside[name]) for name in beside.keys() - self._outdated}
                return self._transform(fields, seed) | carried

        chunks = self._parent.chunks(epoch).filter(has_records)
        return chunks.map(lambda it: Chunk(it.place, transform(*it)), num_parallel_calls=2, name="transform")

    def _require_unchanged(self, beside: Records) -> list[tf.Tensor]:
        """Further references can be done without, but not another form of the texts themselves."""
        lists = [beside[name] for name in beside if name in self._outdated - {ALTERNATIVES}]
        return [self._lost.unless(tf.size(each.values) == 0, self.spec.lost_in_a_map) for each in lists]

    @property
    def fingerprint(self) -> str:
        return f"{self._parent.fingerprint}, {self._transform.fingerprint}"


def has_records(chunk: Chunk) -> tf.Tensor:
    return count_records(chunk.records) > 0


def positioned(chunk: Chunk) -> tuple[tf.Tensor, Records]:
    """Gives each record a position, which outlasts `unbatch`: its row in the chunk, and the chunk's place."""
    count = count_records(chunk.records)
    rows = tf.cast(tf.range(count), tf.int64)
    return tf.concat([rows[:, None], tf.tile(chunk.place[None], [count, 1])], 1), chunk.records


def require_kind(source: Stream, holds: str, user: str, fix: str) -> None:
    if source.holds != holds:
        raise DataError(source.name, f"it holds {source.holds}, and {user} needs {holds}", fix)
