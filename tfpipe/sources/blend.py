"""`tfpipe.blend`: one source that draws from several, by Megatron's rule."""

import math
import numbers
from array import array
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import tensorflow as tf

from tfpipe.errors import ConfigError
from tfpipe.sources.fields import Texts
from tfpipe.sources.source import Concatenated, Records, Source

_MIN_PERIOD = 2**14
_MAX_PERIOD = 2**20


def blend(sources: Sequence[Source], weights: Sequence[float] | None = None) -> Source:
    """Mixes sources by weight, with no chance: each draw is from the source that is furthest behind.

    An epoch has as many draws as the sources have records. Each source cycles, and is reshuffled, on its own.

    Example:
        source = tfpipe.blend([tfpipe.read("news.csv"), tfpipe.read("mail.jsonl")], [0.3, 0.7])

    Args:
        sources: From `tfpipe.read` or a prepared corpus.
        weights: Any numbers from 0 up; they are normalised. By default the sources' sizes.
    """
    if (
        not isinstance(sources, list | tuple)
        or not sources
        or not all(isinstance(s, Source) for s in sources)
    ):
        raise ConfigError(f"blend takes a list of sources from tfpipe.read, not {sources!r:.80}.")
    given = [source.weight for source in sources] if weights is None else list(weights)
    if len(given) != len(sources):
        raise ConfigError(f"There are {len(sources)} sources, but {len(given)} weights.")
    if not all(
        isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf for weight in given
    ) or not any(given):
        raise ConfigError(f"Weights must be numbers from 0 up, and not all 0, not {given}.")
    parts: list[Source] = []
    shares: list[float] = []
    for source, weight in zip(sources, given, strict=True):
        inner_parts, schedule = parts_of(source)
        parts += inner_parts
        shares += [float(weight) / float(sum(given)) * share for share in schedule.shares]
    return Blend(parts, Schedule(shares))


class Schedule:
    """Which source gives each draw. The rule is periodic, so any draw is a lookup."""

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


class Blend(Source):
    """As a plain source it is its first epoch, unshuffled. The loader looks at its parts."""

    def __init__(self, parts: Sequence[Source], schedule: Schedule) -> None:
        self.parts, self.schedule = parts, schedule
        self.name = f"the blend of {' and '.join(part.name for part in parts)}"
        self.holds = parts[0].holds
        self.skipped = sum(part.skipped for part in parts)
        self.errors = [error for part in parts for error in part.errors]
        self._all = Concatenated(parts)

    def __len__(self) -> int:
        return len(self._all)

    def record(self, number: int) -> Texts:
        return self._all.record(int(self._places(tf.constant([number], tf.int64))[0]))

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._all.gather(self._places(numbers))

    def _places(self, steps: tf.Tensor) -> tf.Tensor:
        sources, before = self.schedule(steps)
        return tf.gather(self._all.starts, sources) + before % tf.gather(np.diff(self._all.starts), sources)


def parts_of(source: Source) -> tuple[Sequence[Source], Schedule]:
    """Any source is a blend, if only of itself."""
    return (source.parts, source.schedule) if isinstance(source, Blend) else ([source], Schedule([1.0]))


def _periodic(shares: Sequence[float]) -> tuple[int, Sequence[float]]:
    """A number of draws of which each share is a whole number. Shares that have none are rounded to fit."""
    fractions = [Fraction(share).limit_denominator(_MAX_PERIOD) for share in shares]
    period = math.lcm(*(fraction.denominator for fraction in fractions))
    if period <= _MAX_PERIOD and sum(fractions) == 1:
        return period * -(-_MIN_PERIOD // period), [float(fraction) for fraction in fractions]
    edges = np.round(np.cumsum([0, *shares]) * _MAX_PERIOD)
    return _MAX_PERIOD, (np.diff(edges) / _MAX_PERIOD).tolist()
