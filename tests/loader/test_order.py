"""Which records come when."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab, pairs, write_tfrecord
from tfpipe.data.blend import Schedule
from tfpipe.data.seeds import key, permute
from tfpipe.loader.order import ORDER_VERSION, BlockOrder
from tfpipe.loader.plans.windows import shuffled_rows

COUNT = 2203  # Three windows, a short block and a short batch.
BUDGET = {"batch_size": None, "max_tokens": 400}
both_batchers = pytest.mark.parametrize("batching", ["window", "bucket"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Record n starts with the word whose id is n + 4."""
    folder = tmp_path_factory.mktemp("numbered")
    make_vocab(folder, range(COUNT))
    write_tfrecord(folder / "records", pairs(*((f"{n} " * (1 + n * 7 % 30), "x") for n in range(COUNT))))
    return folder


@pytest.fixture(scope="module")
def loader(folder):
    source, task = (
        tfpipe.read(folder),
        tfpipe.Summarize(tfpipe.Vocab.load(folder / "vocab"), max_enc_steps=30, max_dec_steps=1),
    )
    return lambda **options: tfpipe.Loader(source, task, **{"batch_size": 50} | options)


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr("tfpipe.loader.order._WINDOW_RECORDS", (1024, 1024))


def numbers(dataset):
    return [(batch["enc_batch"][:, 0] - 4).tolist() for batch in dataset.as_numpy_iterator()]


def flat(batches):
    return [number for batch in batches for number in batch]


@both_batchers
def test_unshuffled_is_file_order(loader, batching):
    expected = [list(range(start, min(start + 50, COUNT))) for start in range(0, COUNT, 50)]
    assert numbers(loader(shuffle=False, batching=batching).dataset()) == expected


@both_batchers
@pytest.mark.slow
def test_iterating_again_moves_on_and_a_new_dataset_starts_over(loader, batching):
    one = loader(batching=batching)
    dataset = one.dataset()
    first, second = numbers(dataset), numbers(dataset)
    assert sorted(flat(first)) == sorted(flat(second)) == list(range(COUNT))
    assert first != second
    assert len(first) == len(dataset) == one.steps_per_epoch
    assert numbers(one.dataset()) == first
    assert numbers(loader(batching=batching, epochs=2).dataset()) == first + second
    assert numbers(loader(batching=batching, seed=1).dataset()) not in (first, second)


@both_batchers
@pytest.mark.slow
def test_fit_sees_the_loaders_epochs_in_turn(loader, batching):
    seen, lengths = [], []

    class Recorder(keras.Model):
        def train_step(self, batch):
            tf.numpy_function(lambda ids: seen.append((ids[:, 0] - 4).tolist()), [batch["enc_batch"]], [])
            return {}

    class Bar(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            lengths.append(self.params["steps"])

    model, one = Recorder(), loader(batching=batching)
    model.compile()
    model.fit(one.dataset(), epochs=3, callbacks=[Bar()], shuffle=False, verbose=0)
    assert seen == numbers(loader(batching=batching, epochs=3).dataset())
    assert lengths == [one.steps_per_epoch] * 3


@both_batchers
@pytest.mark.slow_after_first
def test_start_batch_equals_skipping(loader, batching):
    two = loader(batching=batching, epochs=2)
    everything = numbers(two.dataset())
    for start in (23, two.steps_per_epoch + 1, len(everything) + 1):
        dataset = two.dataset(start_batch=start)
        assert numbers(dataset) == numbers(dataset) == everything[start:]
    endless = loader(batching=batching, epochs=None).dataset(start_batch=len(everything) - 2)
    assert endless.cardinality() == tf.data.INFINITE_CARDINALITY
    assert numbers(endless.take(5))[:2] == everything[-2:]


@both_batchers
@pytest.mark.slow_after_first
def test_drop_remainder_gives_full_batches(loader, batching):
    dropping = loader(batching=batching, drop_remainder=True)
    assert [len(batch) for batch in numbers(dropping.dataset())] == [50] * dropping.steps_per_epoch
    assert dropping.dataset().element_spec["enc_lens"].shape == [50]


def test_what_is_dropped_is_not_always_the_longest(loader):
    dataset = loader(drop_remainder=True).dataset()
    dropped = [n for _ in range(5) for n in set(range(COUNT)) - set(flat(numbers(dataset)))]
    assert len(dropped) == 15
    assert 7 < np.mean([1 + n * 7 % 30 for n in dropped]) < 24


@both_batchers
@pytest.mark.slow_after_first
def test_batches_hold_similar_lengths(loader, batching):
    masks = [batch["enc_padding_mask"] for batch in loader(batching=batching).dataset().as_numpy_iterator()]
    assert sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks) > 0.85  # Unsorted: 0.52.


@pytest.mark.slow
def test_another_process_with_one_thread_gives_the_same_batches(folder, loader):
    script = f"""
import tensorflow as tf, tfpipe.loader.order
tfpipe.loader.order._WINDOW_RECORDS = (1024, 1024)
tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.threading.set_intra_op_parallelism_threads(1)
task = tfpipe.Summarize(tfpipe.Vocab.load({str(folder / "vocab")!r}), max_enc_steps=30)
dataset = tfpipe.Loader(tfpipe.read({str(folder)!r}), task, batch_size=50, seed=7).dataset()
print([(batch["enc_batch"][:, 0] - 4).tolist() for batch in dataset.as_numpy_iterator()])
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=200
    )
    assert result.stdout.strip() == str(numbers(loader(seed=7).dataset()))


def epoch_order(size, epoch=3):
    order = BlockOrder([range(size)], Schedule([1]), size, 64, -(-size // 64), seed=0)
    windows = [order.window(np.int64(epoch), np.int64(number)) for number in range(order.num_windows)]
    return np.concatenate([tf.gather(window.records, shuffled_rows(window)) for window in windows])


@pytest.mark.parametrize("size", [1, 15, 16, 17, 1024, 65_537, 262_145])
@pytest.mark.slow_after_first
def test_the_order_is_a_permutation(size):
    np.testing.assert_array_equal(np.sort(epoch_order(size)), np.arange(size))


@pytest.mark.parametrize("size", [2, 3, 7, 16, 31, 33])
def test_every_number_lands_everywhere_alike_and_apart_from_its_neighbour(size):
    tries = 3000
    keys = key(np.repeat(np.arange(tries), size))
    places = (
        permute(np.tile(np.arange(size), tries), np.full(size * tries, size), keys)
        .numpy()
        .reshape(tries, size)
    )
    assert (np.sort(places) == np.arange(size)).all()
    for values, kinds in ((places[:, 0], size), ((places[:, 1] - places[:, 0]) % size - 1, size - 1)):
        assert np.abs(np.bincount(values) - tries / kinds).max() < 5 * np.sqrt(tries / kinds)


@pytest.mark.parametrize("epoch", range(3))
@pytest.mark.slow_after_first
def test_the_shuffle_is_global(epoch):
    order = epoch_order(100_000, epoch)
    assert abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) < 0.1
    assert set(order[:2000] // 10_000) == set(range(10))


def test_an_order_does_not_change_without_its_version(loader):
    first = [numbers(loader(**size).dataset().take(1))[0][:4] for size in ({}, BUDGET)]
    assert (ORDER_VERSION, first) == (1, [[714, 774, 1734, 1477], [770, 993, 903, 320]])


def test_seeking_reads_nothing_that_it_skips(loader, monkeypatch):
    endless, read = loader(epochs=None), []
    gather = type(endless.source).gather

    def spy(source, wanted):
        return gather(source, tf.numpy_function(lambda n: read.append(len(n)) or n, [wanted], tf.int64))

    monkeypatch.setattr(type(endless.source), "gather", spy)
    next(iter(endless.dataset(start_batch=10**9)))
    assert 0 < sum(read) < 20 * 1024


@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"batching": "bucket"}], ids=str)
@pytest.mark.slow_after_first
def test_a_token_budget(loader, options):
    two = loader(**BUDGET, **options, epochs=2)
    batches, steps = list(two.dataset().as_numpy_iterator()), two.steps_per_epoch
    sizes = [batch["enc_batch"].size + batch["dec_batch"].size for batch in batches]
    assert max(sizes) <= 400 < np.mean(sizes) / 0.7
    order = [(batch["enc_batch"][:, 0] - 4).tolist() for batch in batches]
    assert sorted(flat(order[:steps])) == sorted(flat(order[steps:])) == list(range(COUNT))
    if two.shuffle:
        assert len({*map(frozenset, order[:steps])} & {*map(frozenset, order[steps:])}) < steps / 10
    else:
        assert flat(order[:steps]) == list(range(COUNT))
    assert numbers(two.dataset(start_batch=steps + 9)) == order[steps + 9 :]


@pytest.mark.slow
def test_a_token_budget_with_boundaries_and_ranks_has_a_shape_for_each_boundary(loader):
    ranks = [loader(**BUDGET, boundaries=[8, 30], rank=rank, world_size=2).dataset() for rank in range(2)]
    batches = [batch for dataset in ranks for batch in dataset.as_numpy_iterator()]
    assert {batch["enc_batch"].shape for batch in batches} == {(20, 8), (6, 30)}
    assert sorted(flat(real_numbers(batches))) == list(range(COUNT))


def real_numbers(batches):
    return [(batch["enc_batch"][batch["example_mask"] > 0, 0] - 4).tolist() for batch in batches]


@pytest.mark.parametrize("size", [{"batch_size": 12}, pytest.param(BUDGET, marks=pytest.mark.slow)], ids=str)
@pytest.mark.slow
def test_ranks_share_each_batch_also_after_a_change_of_world_size(loader, size):
    whole = numbers(loader(**size, epochs=2).dataset())
    for world_size, start in ((2, 0), (4, 100)):
        ranks = [loader(**size, epochs=2, rank=rank, world_size=world_size) for rank in range(world_size)]
        steps = list(zip(*(rank.dataset(start).as_numpy_iterator() for rank in ranks), strict=True))
        assert [flat(real_numbers(step)) for step in steps] == whole[start:]
        assert all(len({batch["enc_batch"].shape for batch in step}) == 1 for step in steps)
        assert ranks[-1].fingerprint == loader(**size).fingerprint


@pytest.mark.slow
def test_sharding_by_file_gives_each_rank_its_own_stretch_and_as_many_steps(loader):
    for rank, stretch in enumerate([range(1101), range(1101, COUNT)]):  # The first ends with an empty batch.
        own = loader(batch_size=6, rank=rank, world_size=2, sharding="files")
        batches = list(own.dataset().as_numpy_iterator())
        assert (len(batches), sorted(flat(real_numbers(batches)))) == (368, list(stretch))
        assert all(batch["enc_padding_mask"][:, 0].tolist() == [1, 1, 1] for batch in batches)
    assert own.fingerprint["world_size"] == 2


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 400},
        {"batch_size": None, "max_tokens": 20},
        {**BUDGET, "drop_remainder": True},
        {**BUDGET, "sharding": "files"},
        {"service": "nonsense"},
    ],
    ids=str,
)
def test_impossible_combinations(loader, options):
    with pytest.raises(tfpipe.ConfigError):
        loader(**options)
