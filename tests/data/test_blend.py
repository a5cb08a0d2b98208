from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab, pairs
from tfpipe.data.blend import Schedule

SIZES = (20, 1300)


def by_the_rule(weights, steps):
    shares, counts, draws = np.divide(weights, sum(weights)), np.zeros(len(weights)), []
    for step in range(steps):
        draws.append(source := int(np.argmax(shares * max(step, 1) - counts)))
        counts[source] += 1
    return draws


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Record n of source s starts with the id 4 + 2,000 s + n."""
    vocab = make_vocab(tmp_path_factory.mktemp("blend"), range(4000))
    sources = [
        tfpipe.read(pairs(*((f"{2000 * source + n} " * (1 + n % 9), "x") for n in range(size))))
        for source, size in enumerate(SIZES)
    ]
    return sources, tfpipe.Summarize(vocab)


def draws(dataset):
    return [divmod(int(word) - 4, 2000) for batch in dataset for word in batch["enc_batch"].numpy()[:, 0]]


@pytest.mark.parametrize(
    "weights", [(0.3, 0.7), (1, 1), (5, 2, 1), (1227, 14_436), (1 / 3, 0.1, 0.25)], ids=str
)
def test_the_schedule_follows_the_rule_and_keeps_its_shares_for_ever(weights):
    shares = np.divide(weights, sum(weights))
    schedule = Schedule(shares.tolist())
    assert schedule(tf.range(1000, dtype=tf.int64))[0].numpy().tolist() == by_the_rule(weights, 1000)
    steps = np.arange(10**9, 10**9 + 100_000)
    sources, before = (values.numpy() for values in schedule(tf.constant(steps)))
    assert np.abs(before - shares[sources] * steps).max() <= 1 + 1e-6
    assert all((np.diff(before[sources == source]) == 1).all() for source in range(len(weights)))


@pytest.mark.slow
def test_each_source_cycles_and_reshuffles_on_its_own(parts):
    sources, task = parts
    blend = tfpipe.blend(sources, [0.3, 0.7])
    loader = tfpipe.Loader(blend, task, batch_size=8, epochs=2)
    found = draws(loader.dataset())
    assert [source for source, _ in found] == by_the_rule([0.3, 0.7], 2 * sum(SIZES))
    small, large = ([record for source, record in found if source == wanted] for wanted in (0, 1))
    cycles = np.reshape(small[:780], [-1, 20])
    assert (np.sort(cycles) == np.arange(20)).all()
    assert len(np.unique(cycles, axis=0)) == len(cycles)
    assert (sorted(large[:1300]), max(Counter(large[1300:]).values())) == (list(range(1300)), 1)

    second = tfpipe.Loader(blend, task, batch_size=8, epochs=2, rank=1, world_size=2)
    assert draws(second.dataset(start_batch=200)) == [
        draw for at, draw in enumerate(found) if at >= 1600 and at % 8 >= 4
    ]


def test_unshuffled_and_as_a_plain_source(parts):
    sources, task = parts
    blend = tfpipe.blend(sources, [3, 1])
    found = draws(tfpipe.Loader(blend, task, batch_size=64, shuffle=False).dataset())
    assert [record for source, record in found if source == 0] == [n % 20 for n in range(990)]
    assert [divmod(int(blend[n]["article"].split()[0]), 2000) for n in range(50)] == found[:50]
    assert tfpipe.blend([sources[0], blend], [0, 1])[1] == blend[1]


def test_mistakes(parts):
    sources, task = parts
    for weights in ([1], [1, -1], [0, 0], [1, float("nan")], ["1", 1]):
        with pytest.raises(tfpipe.ConfigError, match=r"[Ww]eights"):
            tfpipe.blend(sources, weights)
    with pytest.raises(tfpipe.ConfigError, match="A blend needs"):
        tfpipe.Loader(tfpipe.blend(sources), task, max_tokens=900)
