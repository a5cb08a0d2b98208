"""Megatron's `BlendedDataset`: its rule for blending, with the rounding of its floats too."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.data.records import Records
from tfpipe.data.source import Concatenated, Source
from tfpipe.megatron.table import Table

Integers = npt.NDArray[np.int64]

_LANES, _LANE_DRAWS = 1024, 2048


class MegatronBlend(Source):
    """`size` draws from some parts by weight. With no weights it draws each of their records once."""

    def __init__(
        self, parts: Sequence[Source], weights: Sequence[float] | None, size: int, cache: Path | None
    ) -> None:
        self._all, self._size = Concatenated(parts), size
        self._follow(self._all)
        self.skipped = sum(part.skipped for part in parts)
        sizes = np.diff(self._all.starts)
        shares = normalised(sizes if weights is None else weights)
        limits = sizes if weights is None else np.full(len(parts), size + _LANE_DRAWS)

        def records() -> Iterator[Integers]:
            for sources, before in _draws(shares, limits, size):
                yield self._all.starts[sources] + before % sizes[sources]

        self._table = Table(
            ("BlendedDataset", shares.tolist(), sizes.tolist(), limits.tolist(), size), records, cache
        )

    def __len__(self) -> int:
        return self._size

    def digest(self) -> str:
        return ", ".join(part.digest() for part in self._all.parts if part.holds == "tokens")

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._all.gather(self._table(numbers))


def normalised(weights: npt.ArrayLike) -> npt.NDArray[np.float64]:
    values = np.array(weights, np.float64)
    return values / values.sum()


def _draws(shares: np.ndarray, limits: Integers, size: int) -> Iterator[tuple[Integers, Integers]]:
    """Gives each draw's source, and how many draws that source gave before.

    Each draw depends on the last, and a run may have billions. So many lanes of draws are made side by side,
    each from a guess at its first counts. A lane that did not start as the one before it ended is made again.
    """
    known = np.zeros(len(shares), np.int64)
    for first in range(0, size, _LANES * _LANE_DRAWS):
        steps = np.arange(first, min(size, first + _LANES * _LANE_DRAWS), _LANE_DRAWS)
        starts = (steps[:, None] * shares).astype(np.int64)  # A source that is behind soon catches up.
        starts[:, shares.argmax()] += steps - starts.sum(1)
        starts[0], ends = known, np.empty_like(starts)
        drawn = np.empty((len(steps), min(_LANE_DRAWS, size - first), 2), np.int64)
        lanes = np.arange(len(steps))
        while len(lanes):
            drawn[lanes], ends[lanes] = _side_by_side(
                shares, limits, starts[lanes], steps[lanes], drawn.shape[1]
            )
            lanes = 1 + np.flatnonzero((starts[1:] != ends[:-1]).any(1))
            starts[1:] = ends[:-1]
        known = ends[-1]
        sources, before = drawn.reshape(-1, 2)[: size - first].T
        yield sources, before


def _side_by_side(
    shares: np.ndarray, limits: Integers, counts: Integers, steps: Integers, draws: int
) -> tuple[Integers, Integers]:
    """From [lanes, sources] counts at [lanes] steps to [lanes, draws, 2], and the counts after those."""
    lanes, drawn = np.arange(len(steps)), np.empty((draws, 2, len(steps)), np.int64)
    for number in range(draws):
        deficits = np.maximum(steps + number, 1)[:, None] * shares - counts
        sources = np.where(counts < limits, deficits, -np.inf).argmax(1)
        drawn[number] = sources, counts[lanes, sources]
        counts[lanes, sources] += 1
    return drawn.transpose(2, 0, 1), counts
