from collections import Counter

import numpy as np
import pytest
from keras import ops

from tfpipe.summarize.decoding.beam_search import Hypotheses
from tfpipe.summarize.decoding.consensus import by_consensus

pytestmark = pytest.mark.any_backend


def agreement(one, other, salience):
    def f1(n, trust):
        a, b = (Counter(tuple(ids[at : at + n]) for at in range(len(ids) - n + 1)) for ids in (one, other))
        matches = (a & b).total()
        if trust:
            matches = (1 - trust) * matches + trust * salience[list(set(one))].sum()
        return min(1, 2 * matches / max(1, a.total() + b.total()))

    return 0.8 * f1(1, 0 if salience is None else 0.75) + 0.2 * f1(2, 0)


@pytest.mark.parametrize("salience", [None, np.float32([0.1, 0.9, 0.7])])
def test_each_hypothesis_scores_the_overlap_that_it_can_expect(salience):
    chance = np.random.default_rng(0)
    ids, lengths = (
        chance.integers(3, size=(20, 5, 7), dtype="i4"),
        chance.integers(8, size=(20, 5), dtype="i4"),
    )
    scores = np.where(np.arange(5) < 4, -chance.random((20, 5), "f4"), -np.inf)
    ranked = by_consensus(
        Hypotheses(*map(ops.convert_to_tensor, (ids, lengths, scores))),
        None if salience is None else ops.array(salience[ids]),
    )
    ranked = Hypotheses(*map(ops.convert_to_numpy, ranked))
    for row in range(20):
        texts = [ids[row, k, : lengths[row, k]].tolist() for k in range(4)]
        weights = np.exp(3 * scores[row, :4])
        got = [ranked.ids[row, k, : ranked.lengths[row, k]].tolist() for k in range(4)]
        expected = [
            np.average([agreement(text, other, salience) for other in texts], weights=weights) for text in got
        ]
        assert sorted(got) == sorted(texts)
        assert ranked.scores[row] == pytest.approx([*expected, -np.inf], abs=1e-6)
        assert expected == pytest.approx(sorted(expected, reverse=True), abs=1e-6)
