"""Means over records, and how far they could be from the truth."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tfpipe.files.fields import Texts

_RESAMPLES = 1000


class Scores(dict[str, float]):
    """Percentages by name.

    Attributes:
        intervals: For those that are means over records, the 95% bootstrap interval.
    """

    intervals: dict[str, list[float]]

    @classmethod
    def of_records(cls, names: Sequence[str], rows: Sequence[Sequence[float]]) -> "Scores":
        values, generator = np.array(rows, float), np.random.default_rng(0)
        means = [values[generator.integers(len(values), size=len(values))].mean(0) for _ in range(_RESAMPLES)]
        scores = cls(zip(names, values.mean(0).tolist(), strict=True))
        scores.intervals = dict(zip(names, np.percentile(means, [2.5, 97.5], 0).T.tolist(), strict=True))
        return scores


@dataclass(frozen=True)
class Evaluation:
    """A predictor's results on some records.

    Attributes:
        examples: For each record: what was asked, the right answer, and the prediction.
        baselines: The scores of simple rules on the same records, by name.
        figures: Others that are worth a curve.
        alternatives: For the number of each record that has further right answers, those.
    """

    scores: Scores
    examples: list[tuple[str, str, str]]
    baselines: dict[str, Scores] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    alternatives: dict[int, list[str]] = field(default_factory=dict)

    @property
    def unbeaten(self) -> list[str]:
        """The baselines whose interval for the first score is not wholly below the predictor's."""
        first = next(iter(self.scores))
        return [
            name
            for name, baseline in self.baselines.items()
            if baseline.intervals[first][1] >= self.scores.intervals[first][0]
        ]


class Scorable(ABC):
    """A predictor that can compare what it gives with the right answers."""

    @abstractmethod
    def _evaluate(self, records: Sequence[Texts]) -> Evaluation: ...
