"""The order rule, and each way to batch, on streams."""

import itertools
from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import (
    expected_digests,
    id_rows,
    ids_digest,
    make_vocab,
    numbered,
    oracle,
    pairs,
    scanned,
    write_shards,
    write_tfrecord,
)

COUNT = 2500
BUDGET = {"batch_size": None, "max_tokens": 600}
WAYS = [
    {},
    pytest.param(BUDGET, marks=pytest.mark.slow),
    pytest.param({"batching": "bucket"}, marks=pytest.mark.slow),
    pytest.param(BUDGET | {"batching": "bucket"}, marks=pytest.mark.slow),
    pytest.param(BUDGET | {"shuffle": False}, marks=pytest.mark.slow),
    pytest.param(BUDGET | {"boundaries": [8, 30]}, marks=pytest.mark.slow),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"), numbered(COUNT), 10, "GZIP")


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    vocab = make_vocab(tmp_path_factory.mktemp("vocab"), ["w1", "w2"])
    return tfpipe.Summarize(vocab, max_enc_steps=30, max_dec_steps=6)


@pytest.fixture(scope="module")
def loader(folder, task):
    records = tfpipe.stream(folder, keep=["id"])
    return lambda **options: tfpipe.Loader(records, task, **{"batch_size": 24} | options)


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr("tfpipe.loader.order._WINDOW_RECORDS", (1024, 1024))


def ids(batches):
    return [np.asarray(batch["id"])[np.asarray(batch["example_mask"]) > 0].tolist() for batch in batches]


def flat(batches):
    return list(itertools.chain.from_iterable(batches))


def test_real_records_against_the_oracles(data, tmp_path):
    records = scanned(data / "cnndm" / "train_000.bin")
    shards = tfpipe.stream(write_shards("ram://real-records", records, 3, "GZIP"))
    vocab = tfpipe.Vocab.load(data / "cnndm" / "vocab", max_size=50_000, convention="see2017")
    rows = id_rows(tfpipe.Loader(shards, tfpipe.Summarize(vocab), batch_size=16, shuffle=False).dataset())
    assert list(map(ids_digest, rows)) == expected_digests(data, "train_000")
    assert rows[:40] == [oracle(record, vocab.words, 400, 100, "see2017")[:4] for record in records[:40]]


@pytest.mark.parametrize("options", WAYS, ids=str)
@pytest.mark.slow
def test_each_epoch_has_each_record_and_any_batch_can_be_the_first(loader, options):
    two = loader(epochs=2, **options)
    batches = list(two)
    order = ids(batches)
    assert two.steps_per_epoch is None
    assert sorted(flat(order)[:COUNT]) == sorted(flat(order)[COUNT:]) == list(range(COUNT))
    assert (flat(order)[:COUNT] != flat(order)[COUNT:]) == two.shuffle
    if two.max_tokens:
        sizes = [batch["enc_batch"].size + batch["dec_batch"].size for batch in batches]
        assert max(sizes) <= 600 < np.mean(sizes) / 0.7
    start = len(batches) * 3 // 4
    np.testing.assert_equal(list(two.dataset(start).as_numpy_iterator()), batches[start:])


@pytest.mark.slow
def test_the_order_does_not_change_without_its_version(loader):
    assert [ids([next(iter(loader(**size)))])[0][:4] for size in ({}, BUDGET)] == [
        [2378, 1958, 2408, 1538],
        [1182, 462, 2022, 732],
    ]


@pytest.mark.slow
def test_threads_do_not_decide_the_order_and_the_seed_does(loader):
    dataset = loader(parallel_calls=1).dataset()
    first, second = ids(dataset), ids(dataset)
    assert ids(loader(parallel_calls=5, epochs=2)) == first + second
    assert ids(loader(seed=1)) not in (first, second)
    assert flat(ids(loader(shuffle=False))) == list(range(COUNT))
    assert {len(batch) for batch in ids(loader(drop_remainder=True))} == {24}
    assert ids(loader().batches(start_batch=1000)) == []
    examples = [int(example["id"]) for example in loader().examples()]
    assert sorted(examples) == list(range(COUNT)) != examples


@pytest.mark.slow
def test_seeking_encodes_nothing_that_it_skips(folder, task):
    encoded = []

    class Spy(tfpipe.Summarize):
        def encode(self, records):
            count = tf.numpy_function(
                lambda texts: encoded.append(len(texts)) or True, [records["article"]], tf.bool
            )
            with tf.control_dependencies([count]):
                return super().encode(records)

    list(tfpipe.Loader(tfpipe.stream(folder), Spy(task.vocab), batch_size=24, epochs=9).batches(105 * 8 + 90))
    assert encoded == [COUNT - 2 * 43 * 24]


@pytest.mark.slow
@pytest.mark.parametrize("options", WAYS[:3], ids=str)
def test_two_ranks_rows_together_are_the_one_rank_batch(loader, options):
    ranks = [loader(rank=rank, world_size=2, **options) for rank in range(2)]
    for whole, *halves in zip(loader(**options), *ranks, strict=True):
        for key, expected in whole.items():
            together = np.concatenate([half[key] for half in halves])
            np.testing.assert_array_equal(together[: len(expected)], expected)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, BUDGET, {"batching": "bucket"}], ids=str)
def test_ranks_with_files_of_their_own(loader, options):
    def first_epoch(rank):
        endless = loader(rank=rank, world_size=2, sharding="files", epochs=None, **options)
        batches = iter(endless)
        own = itertools.takewhile(lambda _: endless.state_dict()["place"]["bookmark"][1] == 0, batches)
        return flat(ids(own))

    ranks = [first_epoch(rank) for rank in range(2)]
    assert sorted(flat(ranks)) == list(range(COUNT))
    assert abs(len(ranks[0]) - len(ranks[1])) < 0.05 * COUNT
    assert max(len({number // 250 for number in numbers}) for numbers in ranks) <= 6


@pytest.mark.slow
def test_a_blend_of_a_stream_and_a_source(folder, task):
    other = tfpipe.read([record | {"id": -1 - record["id"]} for record in numbered(90)], keep=["id"])
    blend = tfpipe.blend([tfpipe.stream(folder, keep=["id"]), other], [3, 1]).filter(
        lambda r: r["id"] % 2 == 0
    )
    loader = tfpipe.Loader(blend, task, batch_size=24)
    order = ids(loader)
    assert {sum(number < 0 for number in batch) for batch in order[:-1]} == {6}
    assert sorted(number for number in flat(order) if number >= 0) == list(range(0, COUNT, 2))
    assert {*Counter(number for number in flat(order) if number < 0).values()} == {9, 10}
    assert ids(loader.batches(50)) == order[50:]
    with pytest.raises(tfpipe.ConfigError, match="without weights"):
        tfpipe.blend([tfpipe.stream(folder), other])
    with pytest.raises(tfpipe.ConfigError, match="same keep"):
        tfpipe.blend([tfpipe.stream(folder), other], [1, 1])


def test_empty_records_are_skipped_and_counted(tmp_path, task):
    path = write_tfrecord(tmp_path / "a", pairs(("a", "b"), (" ", "b"), ("a", "<s> </s>")) * 100)
    loader = tfpipe.Loader(tfpipe.stream(path), task, batch_size=50, epochs=2)
    with pytest.warns(tfpipe.DataWarning, match="skipped 200 records"):
        assert len(list(loader)) == 4
    assert loader.skipped == 200


@pytest.mark.slow
def test_endless_epochs_of_nothing_do_not_hang(tmp_path, folder, task):
    def first(records, **options):
        return next(iter(tfpipe.Loader(records, task, batch_size=4000, epochs=None, **options)))

    with pytest.raises(tfpipe.DataError, match="texts are not empty"):
        first(tfpipe.stream(write_tfrecord(tmp_path / "a", pairs(("", "b")))))
    nothing = tfpipe.stream(folder).filter(lambda r: r["article"] == "")
    with pytest.raises(tfpipe.DataError, match="fill no batch"):
        first(nothing)
    with pytest.raises(tfpipe.DataError, match="gives no records"):
        first(tfpipe.blend([nothing, tfpipe.stream(folder)], [1, 1]))
    for batching in ("window", "bucket"):
        with pytest.raises(tfpipe.DataError, match="drop_remainder"):
            first(tfpipe.stream(folder), drop_remainder=True, batching=batching)


@pytest.mark.slow
def test_an_endless_dataset_with_a_filter_and_an_augmentation_trains_and_resumes(tmp_path, task):
    def drop_first_words(records, seed):
        is_drawn = tf.random.stateless_uniform(tf.shape(records["article"]), seed) < 0.5
        return records | {
            "article": tf.where(is_drawn, tf.strings.substr(records["article"], 3, -1), records["article"])
        }

    def trained(folder, *limits):
        columns = {key: [record[key] for record in numbered(50)] for key in ("article", "abstract")}
        records = tfpipe.stream(tf.data.Dataset.from_tensor_slices(columns).repeat())
        records = records.filter(lambda r: tf.strings.length(r["article"]) > 9).random_map(drop_first_words)
        loader = tfpipe.Loader(records, task, batch_size=4)
        for epochs in limits:
            keras.utils.set_random_seed(0)
            model = tfpipe.models.PointerGenerator(len(task.vocab), emb_dim=4, hidden_dim=4)
            model.compile("adam")
            (resume := tfpipe.callbacks.Resume(folder, loader)).restore(model)
            for arguments in resume.remaining(epochs, steps_per_epoch=3):
                model.fit(**arguments, callbacks=[resume], verbose=0)
        assert resume.batches_trained == 6
        return model.get_weights()

    for ours, expected in zip(trained(tmp_path / "a", 1, 2), trained(tmp_path / "b", 2), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize("options", WAYS[:3], ids=str)
def test_iterating_a_loader_of_a_source_gives_the_datasets_batches(folder, task, options):
    loader = tfpipe.Loader(
        tfpipe.read(folder / "part-000"), task, keep_text=True, epochs=2, **{"batch_size": 24} | options
    )
    expected = list(loader.dataset().as_numpy_iterator())
    np.testing.assert_equal(list(loader), expected)
    np.testing.assert_equal(list(loader.batches(13)), expected[13:])
