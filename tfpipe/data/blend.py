"""`tfpipe.blend`: one source that draws from several, by Megatron's rule."""

import itertools
import math
import numbers
from array import array
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, TypeVar, overload

import numpy as np
import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.data.alarms import Alarm
from tfpipe.data.mapping import FieldMapping
from tfpipe.data.records import Records, no_records, select_rows
from tfpipe.data.seeds import key
from tfpipe.data.source import Concatenated, Source, require_source
from tfpipe.data.stream import CHUNK_RECORDS, Chunk, Epoch, Stream, has_records, positioned
from tfpipe.files.fields import Texts

T = TypeVar("T", bound=Stream)

_NO_RECORDS = "it gives no records to the blend", "Check the data and its filters."
_MIN_PERIOD = 2**14
_MAX_PERIOD = 2**20


@overload
def blend(sources: Sequence[Source], weights: Sequence[float] | None = None) -> Source: ...
@overload
def blend(sources: Sequence[Stream], weights: Sequence[float] | None = None) -> Stream: ...
def blend(sources: Sequence[Stream], weights: Sequence[float] | None = None) -> Stream:
    """Mixes sources by weight, without randomness: each draw is from the source that is furthest behind.

    An epoch has as many draws as the sources have records. Each source cycles, and is reshuffled, on its own.
    With a stream among them the blend is a stream, whose epoch lasts until each has been read through.

    Example:
        ```python
        source = tfpipe.blend([tfpipe.read("news.csv"), tfpipe.read("mail.jsonl")], [0.3, 0.7])
        ```

    Args:
        sources: From `tfpipe.read`, `tfpipe.stream` or a prepared corpus.
        weights: Any numbers from 0 up; they are normalised. By default the sizes, which streams lack.

    Returns:
        A `Source` if all the parts are sources, and otherwise a `Stream`.

    Raises:
        ConfigError: If the weights do not match the sources, or the sources keep different fields.
    """
    if (
        not isinstance(sources, list | tuple)
        or not sources
        or not all(isinstance(s, Stream) for s in sources)
    ):
        raise ConfigError(f"blend takes a list of sources from tfpipe.read or stream, not {sources!r:.80}.")
    if weights is None:
        weights = [require_source(each, "A blend without weights", "goes by size").weight for each in sources]
    given = list(weights)
    if len(given) != len(sources):
        raise ConfigError(f"There are {len(sources)} sources, but {len(given)} weights.")
    if not all(
        isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf for weight in given
    ) or not any(given):
        raise ConfigError(f"Weights must be numbers from 0 up, and not all 0, not {given}.")
    parts: list[Stream] = []
    shares: list[float] = []
    for source, weight in zip(sources, given, strict=True):
        inner_parts, schedule = parts_of(source)
        parts += inner_parts
        shares += [float(weight) / float(sum(given)) * share for share in schedule.shares]
    return blend_of(parts, Schedule(shares))


class Schedule:
    """Each draw is from the source that is furthest behind. That is periodic, so any draw is a lookup."""

    def __init__(self, shares: Sequence[float]) -> None:
        self.shares = list(shares)
        period, shares = _periodic(shares) if len(shares) > 1 else (1, [1.0])
        counts = [0] * len(shares)
        drawn = [source for source, share in enumerate(shares) if share > 0]
        draws = array("i")
        for step in range(2 * period):  # The first period differs, for the max(step, 1).
            deficits = [shares[source] * (step or 1) - counts[source] for source in drawn]
            source = drawn[deficits.index(max(deficits))]
            draws.extend((source, counts[source]))
            counts[source] += 1
        self._period = period
        self._draws = tf.constant(np.reshape(draws, [-1, 2]))
        self._per_period = tf.constant(np.array(counts, np.int64) // 2)

    def __call__(self, steps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[n] int64 steps → each one's source, and how many draws that source gave before."""
        periods = tf.maximum(steps // self._period - 1, 0)
        sources, before = tf.unstack(
            tf.cast(tf.gather(self._draws, steps - periods * self._period), tf.int64), 2, axis=1
        )
        return sources, before + periods * tf.gather(self._per_period, sources)


class _Blended(Stream):
    """What both kinds of blend share. A transform goes to each part, so the shares outlast a filter."""

    parts: Sequence[Any]

    def __init__(self, parts: Sequence[Stream], schedule: Schedule) -> None:
        _require_same_fields(parts)
        self._follow(parts[0])
        self.parts = self.parents = parts
        self.schedule = schedule
        self.name = f"the blend of {' and '.join(part.name for part in parts)}"
        self.alarms = [alarm for part in parts for alarm in part.alarms]

    def _transformed(self, method: str, function: Callable[..., Any]) -> Stream:
        return blend_of([part._transformed(method, function) for part in self.parts], self.schedule)


class Blend(_Blended, Source):
    """A blend of sources. By index it gives its first epoch, unshuffled; the loader uses its parts."""

    def __init__(self, parts: Sequence[Source], schedule: Schedule) -> None:
        super().__init__(parts, schedule)
        self._all = Concatenated(parts)
        self.skipped = sum(part.skipped for part in parts)
        self.errors = [error for part in parts for error in part.errors]

    def __len__(self) -> int:
        return len(self._all)

    def record(self, number: int) -> Texts:
        return self._all.record(int(self._places(tf.constant([number], tf.int64))[0]))

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._all.gather(self._places(numbers))

    def _places(self, steps: tf.Tensor) -> tf.Tensor:
        sources, before = self.schedule(steps)
        return tf.gather(self._all.starts, sources) + before % tf.gather(np.diff(self._all.starts), sources)

    def _with_mapping(self, mapping: FieldMapping) -> Source:
        return Blend([part._with_mapping(mapping) for part in self.parts], self.schedule)


class StreamBlend(_Blended):
    """Each part starts again when it ends. A pass is over when the last of them does.

    A place is the number of the chunk, and then each part's position after its latest record.
    """

    def __init__(self, parts: Sequence[Stream], schedule: Schedule) -> None:
        super().__init__(parts, schedule)
        # A part's position is its cycle, the row in a chunk, and that chunk's place.
        self._position_size = 2 + max(part.place_size for part in parts)
        self.place_size = 1 + self._position_size * len(parts)
        self._is_drawn = [share > 0 for share in schedule.shares]
        self.is_endless = any(part.is_endless for part in itertools.compress(parts, self._is_drawn))
        self._empty = Alarm(lambda number: DataError(parts[number].name, *_NO_RECORDS))
        self.alarms = [*self.alarms, self._empty]

    @property
    def fingerprint(self) -> str:
        return "; ".join(part.fingerprint for part in self.parts)

    def earliest(self, places: Sequence[Sequence[int]]) -> Sequence[int]:
        place = [0]
        for at, part in zip(range(1, self.place_size, self._position_size), self.parts, strict=True):
            cycle = min(each[at] for each in places)
            own = [each[at + 2 :][: part.place_size] for each in places if each[at] == cycle]
            place += [cycle, 0, *part.earliest(own), *[0] * (self._position_size - 2 - part.place_size)]
        return place

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        start = tf.cast(epoch.start, tf.int64)
        start = tf.pad(start, [[0, self.place_size - start.shape[0]]])
        positions = tf.reshape(start[1:], [-1, self._position_size])
        steps = tf.data.Dataset.counter(start[0] * CHUNK_RECORDS).batch(CHUNK_RECORDS)
        choices = steps.map(lambda steps: self.schedule(steps)[0]).unbatch()
        shared = set.intersection(*(set(part.fields) for part in self.parts))
        if epoch.with_references:
            shared.update(name for part in self.parts for name in part.spec.lists_beside)
        cycles = [self._cycles(number, epoch, positions[number], shared) for number in range(len(self.parts))]
        drawn = tf.data.Dataset.choose_from_datasets(cycles, choices).batch(CHUNK_RECORDS, True)

        def until_all_restart(place: tf.Tensor, chunk: tuple[tf.Tensor, Records]) -> tuple[tf.Tensor, Chunk]:
            (after, records), before = chunk, tf.reshape(place[1:], [-1, self._position_size])
            rows = tf.range(CHUNK_RECORDS, dtype=tf.int64)
            parts, _ = self.schedule(place[0] * CHUNK_RECORDS + rows)  # [n]
            is_of = parts[:, None] == tf.range(len(self.parts), dtype=tf.int64)  # [n, parts]
            restarts = tf.cumsum(tf.cast(is_of & (after[:, :1] > 0), tf.int64)) + before[:, 0]
            is_over = tf.reduce_all((restarts > 0) | ~tf.constant(self._is_drawn), 1)  # [n]
            last = tf.reduce_max(tf.where(is_of, rows[:, None], -1), 0)  # [parts]
            now = tf.where(last[:, None] < 0, before, tf.gather(after, tf.maximum(last, 0)))
            following = tf.concat([place[:1] + 1, tf.reshape(now, [-1])], 0)
            return following, Chunk(place, select_rows(records, ~is_over))

        return drawn.scan(start, until_all_restart).take_while(has_records)

    def _cycles(self, number: int, epoch: Epoch, start: tf.Tensor, fields: set[str]) -> tf.data.Dataset:
        """One part's records from the position `start` on, without end, each beside the position after it."""
        part = self.parts[number]
        message = str(DataError(part.name, *_NO_RECORDS))

        def is_wanted(count: tf.Tensor, chunk: Chunk) -> tf.Tensor:
            return self._empty.unless(has_records(chunk) | (count > 0), message, number) & has_records(chunk)

        def one_cycle(cycle: tf.Tensor) -> tf.data.Dataset:
            def marked(positions: tf.Tensor, records: Records) -> tuple[tf.Tensor, Records]:
                rows, zeros = positions[:, :1], tf.zeros_like(positions[:, 0])
                none = tf.RaggedTensor.from_row_lengths(tf.zeros([0], tf.string), zeros)
                after = tf.concat([zeros[:, None] + cycle, rows + 1, positions[:, 1:]], 1)
                after = tf.pad(after, [[0, 0], [0, self._position_size - 2 - part.place_size]])
                return after, {name: records.get(name, none) for name in sorted(fields)}

            position = tf.where(cycle == start[0], start, 0)
            own = epoch._replace(
                key=key(epoch.key, number, cycle),
                start=position[2 : 2 + part.place_size],
                share=self.schedule.shares[number],
            )
            chunks = part.chunks(own).filter(has_records)
            end = tf.data.Dataset.from_tensors(Chunk(own.start, no_records(chunks.element_spec.records)))
            checked = chunks.concatenate(end).enumerate().filter(is_wanted)  # Endless cycles of nothing hang.
            return checked.map(lambda _, chunk: marked(*positioned(chunk))).unbatch().skip(position[1])

        return tf.data.Dataset.counter(start[0]).flat_map(one_cycle)


def blend_of(parts: Sequence[Any], schedule: Schedule) -> Stream:
    kind = Blend if all(isinstance(part, Source) for part in parts) else StreamBlend
    return kind(parts, schedule)


def parts_of(source: T) -> tuple[Sequence[T], Schedule]:
    """Any source is a blend, if only of itself."""
    return (source.parts, source.schedule) if isinstance(source, _Blended) else ([source], Schedule([1.0]))


def described(parts: Iterable[Stream]) -> str:
    """What stands for the data in a run's fingerprint."""
    return ", ".join(
        f"{len(part):,} records with digest {part.fingerprint[:16]}"
        if isinstance(part, Source)
        else part.fingerprint
        for part in parts
    )


def _require_same_fields(parts: Sequence[Stream]) -> None:
    def kept(part: Stream) -> str:
        kinds = sorted(part.spec.kinds.items())
        return ", ".join(f"{name} ({kind.dtype}{' list' if kind.is_list else ''})" for name, kind in kinds)

    for part in parts[1:]:
        if kept(part) != kept(parts[0]):
            raise ConfigError(
                f"{parts[0].name} keeps {kept(parts[0]) or 'no field'}, but {part.name} keeps "
                f"{kept(part) or 'none'}.\nGive them the same keep and weight_field, or use map."
            )


def _periodic(shares: Sequence[float]) -> tuple[int, Sequence[float]]:
    """A number of draws of which each share is a whole number. Shares that have none are rounded to fit."""
    fractions = [Fraction(share).limit_denominator(_MAX_PERIOD) for share in shares]
    period = math.lcm(*(fraction.denominator for fraction in fractions))
    if period <= _MAX_PERIOD and sum(fractions) == 1:
        return period * -(-_MIN_PERIOD // period), [float(fraction) for fraction in fractions]
    edges = np.round(np.cumsum([0, *shares]) * _MAX_PERIOD)
    return _MAX_PERIOD, (np.diff(edges) / _MAX_PERIOD).tolist()
