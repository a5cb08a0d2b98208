"""Megatron's rule for blending: each draw is from the source that is furthest behind its share."""

import math
from array import array
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import tensorflow as tf

_MIN_PERIOD = 2**14
_MAX_PERIOD = 2**20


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


def _periodic(shares: Sequence[float]) -> tuple[int, Sequence[float]]:
    """A number of draws of which each share is a whole number. Shares that have none are rounded to fit."""
    fractions = [Fraction(share).limit_denominator(_MAX_PERIOD) for share in shares]
    period = math.lcm(*(fraction.denominator for fraction in fractions))
    if period <= _MAX_PERIOD and sum(fractions) == 1:
        return period * -(-_MIN_PERIOD // period), [float(fraction) for fraction in fractions]
    edges = np.round(np.cumsum([0, *shares]) * _MAX_PERIOD)
    return _MAX_PERIOD, (np.diff(edges) / _MAX_PERIOD).tolist()
