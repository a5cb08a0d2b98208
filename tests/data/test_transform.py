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
@pytest.mark.slow_after_first
def test_filter_and_map(folder, open_):
    records = open_(folder / "a", keep=["id"]).filter(lambda r: r["id"] % 3 == 0)
    records = records.map(lambda r: r | {"article": tf.strings.upper(r["article"]), "half": r["id"] / 2})
    assert list(records) == [r | {"article": r["article"].upper(), "half": r["id"] / 2} for r in RECORDS[::3]]
    assert isinstance(records, tfpipe.Source) == (open_ is tfpipe.read)
    batch = next(iter(tfpipe.Loader(records, tfpipe.Summarize(make_vocab(folder, ["W1"])), batch_size=4)))
    assert (2 * batch["half"] == batch["id"]).all()


@pytest.mark.slow
@both_kinds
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
    records = tfpipe.stream(folder / "a")
    assert longer_than(5) != records.filter(lambda r: tf.strings.length(r["abstract"]) > 5).fingerprint
    swapped = records.map(lambda r: {"article": r["abstract"], "abstract": r["article"]})
    assert swapped.fingerprint != records.map(lambda r: r).fingerprint

    def roundabout(suffix):
        def in_python(r):
            text = tf.numpy_function(lambda texts: texts, [r["article"]], tf.string)
            return r | {"article": tf.cond(tf.size(text) > 1, lambda: text + suffix, lambda: text)}

        return records.map(in_python).fingerprint

    assert roundabout("a") == roundabout("a") != roundabout("b")

    def without(*texts):
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(texts, [1] * len(texts)), 0)
        return records.filter(lambda r: table.lookup(r["article"]) == 0).fingerprint

    assert without("a", "b") == without("b", "a") != without("a", "c")


def test_a_field_that_a_map_overwrites_reaches_the_batch():
    dataset = tf.data.Dataset.from_tensors({"text": "a", "summary": "b", "n": 1, "other": 2})
    assert tfpipe.stream(dataset).map(lambda r: r | {"n": r["n"] + 1}).kept == ("n",)
    with pytest.raises(tfpipe.ConfigError, match="wants the field 'text'"):
        tfpipe.stream(dataset).map(lambda r: r | {"text": tf.strings.lower(r["text"])})


def test_a_map_passes_on_references_and_turns_unless_it_outdates_them():
    chat = [{"role": role, "content": "hi"} for role in ("user", "assistant") * 2]
    for source in (
        tfpipe.read([{"messages": chat}]),
        tfpipe.read([{"text": "a", "targets": ["b", "c"]}], target_list="references"),
    ):
        mapped = source.map(lambda r: r | {"n": tf.strings.length(r["article"])})
        assert list(mapped) == [mapped[0]] == [source[0] | {"n": len(source[0]["article"])}]
    with pytest.raises(tfpipe.ConfigError, match="map_fields"):
        list(tfpipe.read([{"messages": chat}]).map(lambda r: r | {"article": r["abstract"]}))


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


class Pages(tfpipe.Source):
    def __init__(self, **columns):
        self.columns = columns

    def __len__(self):
        return 2

    def gather(self, numbers):
        return {name: tf.gather(values, numbers) for name, values in self.columns.items()}


def test_a_source_of_ones_own_is_of_summaries_once_it_has_both_texts():
    pages = Pages(text=["a b", "c"])
    pairs = pages.map(lambda r: {"article": r["text"], "abstract": tf.strings.upper(r["text"])})
    assert (pages.holds, pairs.holds, pairs.kept) == ("records", "summaries", ())
    assert pairs.fingerprint == Pages(article=["a b", "c"], abstract=["A B", "C"]).fingerprint
    assert pairs.fingerprint != Pages(article=["a b", "c"], abstract=["A B", "D"]).fingerprint


def test_only_the_texts_of_such_a_source_are_words_to_count():
    vocab = tfpipe.Vocab.build(Pages(article=["a", "b"], abstract=["c", "d"], url=["e", "f"]))
    assert [word in vocab for word in "abcdef"] == [True] * 4 + [False] * 2
