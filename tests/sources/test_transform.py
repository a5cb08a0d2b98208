"""`filter`, `map` and `random_map`."""

import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab, numbered, write_tfrecord

RECORDS = numbered(600)
both_kinds = pytest.mark.parametrize("open_", [tfpipe.stream, tfpipe.read])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transform")
    write_tfrecord(folder / "a", RECORDS)
    return folder


def noisy(records, seed):
    return records | {"noise": tf.random.stateless_uniform(tf.shape(records["id"]), seed)}


@both_kinds
def test_filter_and_map(folder, open_):
    records = open_(folder / "a", keep=["id"]).filter(lambda r: r["id"] % 3 == 0)
    records = records.map(lambda r: r | {"article": tf.strings.upper(r["article"]), "half": r["id"] / 2})
    assert list(records) == [r | {"article": r["article"].upper(), "half": r["id"] / 2} for r in RECORDS[::3]]
    assert isinstance(records, tfpipe.Source) == (open_ is tfpipe.read)
    batch = next(iter(tfpipe.Loader(records, tfpipe.Summarize(make_vocab(folder, ["W1"])), batch_size=4)))
    assert (2 * batch["half"] == batch["id"]).all()


@pytest.mark.parametrize("open_", [tfpipe.stream, pytest.param(tfpipe.read, marks=pytest.mark.slow)])
def test_random_map_draws_anew_in_each_epoch_and_alike_in_each_run(folder, open_):
    def draws(start=None, seed=0):
        records = open_(folder / "a", keep=["id"]).random_map(noisy)
        loader = tfpipe.Loader(
            records, tfpipe.Summarize(make_vocab(folder, ["w1"])), batch_size=50, epochs=2, seed=seed
        )
        return [
            pair for batch in loader.batches(start) for pair in zip(batch["id"], batch["noise"], strict=True)
        ]

    whole = draws()
    assert sorted(number for number, _ in whole) == sorted([*range(600)] * 2)
    assert len({noise for _, noise in whole}) > 1190
    assert draws(start=15) == whole[750:]
    assert not set(draws(seed=1)) & set(whole)


def test_a_transform_is_part_of_the_fingerprint(folder):
    def longer_than(length):
        return (
            tfpipe.stream(folder / "a").filter(lambda r: tf.strings.length(r["article"]) > length).fingerprint
        )

    assert longer_than(5) == longer_than(5) != longer_than(6)


@pytest.mark.parametrize(
    ("method", "function", "message"),
    [
        ("filter", lambda r: tf.reduce_any(r["article"] == ""), r"must give \[n\] bool"),
        ("filter", lambda r: r["id"] > 0, "keep="),
        ("map", lambda r: r["article"], "must give a dict"),
        ("map", lambda r: r | {"noise": tf.random.uniform(tf.shape(r["article"]))}, "Use random_map"),
    ],
)
def test_a_wrong_function_is_refused_at_once(folder, method, function, message):
    with pytest.raises(tfpipe.ConfigError, match=message):
        getattr(tfpipe.stream(folder / "a"), method)(function)
