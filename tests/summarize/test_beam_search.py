import numpy as np
import pytest
from keras import ops

from tfpipe.summarize.decoding.beam_search import BeamSearch

pytestmark = pytest.mark.any_backend
START, STOP, SIZE = 0, 1, 6


def plain_search(table, search):
    """One article, with lists. `table[a, b]` scores the word after a and b."""

    def mean(hypothesis):
        return hypothesis[0] / (len(hypothesis[1]) - 2) ** search.length_penalty

    n, beams, finished = search.no_repeat_ngram, [(0.0, [START, START])], []
    for length in range(search.max_length):
        candidates = []
        for score, ids in beams:
            for word in range(1, SIZE):
                words = [*ids[2:], word]
                repeats = n and any(words[i : i + n] == words[-n:] for i in range(len(words) - n))
                if not repeats and (word != STOP or length >= search.min_length):
                    candidates.append((score + table[ids[-2], ids[-1], word], [*ids, word]))
        going_on = []
        for score, ids in sorted(candidates, reverse=True):
            if len(going_on) < search.beams:
                (finished if ids[-1] == STOP else going_on).append((score, ids))
        beams = going_on or beams
        if not going_on or (len(finished) >= search.beams and max(map(mean, finished)) >= mean(beams[0])):
            break
    best = sorted(finished or beams, key=mean, reverse=True)[: search.beams]
    return [
        (ids[2 : -1 if finished else None], pytest.approx(mean((score, ids)), 1e-4)) for score, ids in best
    ]


def listed(found):
    return [
        [(ids[:length].tolist(), score) for ids, length, score in zip(*row, strict=True) if score > -np.inf]
        for row in zip(*map(ops.convert_to_numpy, found), strict=True)
    ]


@pytest.mark.parametrize(
    "settings",
    [
        (1, 0, 8, 0),
        (3, 2, 8, 0, 0.4),
        (4, 1, 9, 2),
        (2, 3, 12, 3, 1.5),
        (9, 1, 3, 1),
        (2, 6, 8, 1),
        (2, 1, 1, 0),
    ],
)
def test_each_article_of_a_batch_gets_the_plain_searchs_result(settings):
    search, count = BeamSearch(*settings), 40
    tables = np.log(np.random.default_rng(0).dirichlet(np.ones(SIZE), (count, SIZE, SIZE))).astype("float32")
    tables[..., START] = -np.inf

    def step(ids, state):
        article, before = state
        return ops.take(tables.reshape(-1, SIZE), (article * SIZE + before) * SIZE + ids, 0), (article, ids)

    state = ops.repeat(ops.arange(count), search.beams), ops.full([count * search.beams], START, "int32")
    found = search(step, state, count, START, STOP)
    assert listed(found) == [plain_search(table, search) for table in tables]


def test_hopeless_beams_that_stop_early_do_not_cut_off_a_confident_one():
    table = np.full((SIZE, SIZE), -20, "float32")
    table[:, STOP] = -10
    table[[START, 2, 3, 4, 5], [2, 3, 4, 5, STOP]] = 0
    found = BeamSearch(2, 0, 9, 0)(lambda ids, state: (ops.take(table, ids, 0), state), (), 1, START, STOP)
    assert listed(found)[0][0] == ([2, 3, 4, 5], 0)
