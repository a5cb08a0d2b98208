"""Which records come when."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab, pairs, write_tfrecord
from tfpipe.loader.order import Order

COUNT = 2203  # Three windows, a short block and a short batch.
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
        tfpipe.Summarize(tfpipe.Vocab.load(folder / "vocab"), max_enc_steps=30),
    )
    return lambda **options: tfpipe.Loader(source, task, **{"batch_size": 50} | options)


def numbers(dataset):
    return [(batch["enc_batch"][:, 0] - 4).tolist() for batch in dataset.as_numpy_iterator()]


def flat(batches):
    return [number for batch in batches for number in batch]


@both_batchers
def test_unshuffled_is_file_order(loader, batching):
    expected = [list(range(start, min(start + 50, COUNT))) for start in range(0, COUNT, 50)]
    assert numbers(loader(shuffle=False, batching=batching).dataset()) == expected


@both_batchers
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
def test_batches_hold_similar_lengths(loader, batching):
    masks = [batch["enc_padding_mask"] for batch in loader(batching=batching).dataset().as_numpy_iterator()]
    assert sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks) > 0.85  # Unsorted: 0.52.


def test_another_process_with_one_thread_gives_the_same_batches(folder, loader):
    script = f"""
import tensorflow as tf, tfpipe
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


def epoch_order(size):
    windows = Order(size, 1024, shuffle=True, seed=0).windows(tf.constant(3, tf.int64))
    return np.concatenate([window.records[window.rows] for window in windows.as_numpy_iterator()])


@pytest.mark.parametrize("size", [1, 15, 16, 17, 1024, 65_537, 262_145])
def test_the_order_is_a_permutation(size):
    np.testing.assert_array_equal(np.sort(epoch_order(size)), np.arange(size))


def test_the_shuffle_is_global():
    order = epoch_order(100_000)
    assert abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) < 0.1
    assert set(order[:2000] // 10_000) == set(range(10))


def test_a_seeds_order_does_not_change_unnoticed():
    window = next(
        Order(COUNT, 1050, shuffle=True, seed=0).windows(tf.constant(0, tf.int64)).as_numpy_iterator()
    )
    assert window.records[window.rows][:6].tolist() == [1773, 809, 1640, 804, 1840, 1941]
