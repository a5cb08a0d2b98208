"""What batches hold."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import ID_KEYS, id_rows, make_vocab, oracle, pairs, write_bin, write_jsonl, write_tfrecord
from tfpipe.loader.padding import ports_by_name
from tfpipe.loader.plans.windows import map_inline

KNOWN = ["a", "b", "é", "x\u00a0y"]
UNKNOWN = [
    "p",
    "q",
    "r",
    "[UNK]",
    "[PAD]",
    "[STOP]",
    "\u2003",
    "n\0l",
    "\x1c",
    "\x85",
    "<s>",
    "</s>",
    "<s>a",
    "p</s>q",
]
both_batchers = pytest.mark.parametrize("batching", ["window", "bucket"])


def random_text(chance, most):
    words = chance.choices(KNOWN * 3 + UNKNOWN, k=chance.randint(0, most))
    return chance.choice(["", " "]) + "".join(
        word + chance.choice([" ", "  ", *"\t\n\v\f\r"]) for word in words
    )


@pytest.fixture
def small(tmp_path):
    records = pairs(*((" ".join(["a"] * (n % 9) + [f"w{n}"]), "b " * (1 + n % 3)) for n in range(21)))
    task = tfpipe.Summarize(make_vocab(tmp_path, KNOWN), max_enc_steps=8, max_dec_steps=5)
    return tfpipe.read(write_tfrecord(tmp_path / "a", records)), task


@both_batchers
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore::tfpipe.DataWarning")
@pytest.mark.slow_after_first
def test_against_the_oracle(tmp_path, batching, seed):
    chance = random.Random(seed)
    records = pairs(
        *((random_text(chance, 14), random_text(chance, 7)) for _ in range(chance.choice([90, 1300])))
    )
    convention, limits = ["default", "see2017"][seed % 2], (chance.randint(1, 12), chance.randint(1, 6))
    vocab = make_vocab(tmp_path, KNOWN, convention=convention)
    task = tfpipe.Summarize(vocab, max_enc_steps=limits[0], max_dec_steps=limits[1])
    source = tfpipe.read([write_bin, write_tfrecord, write_jsonl][seed % 3](tmp_path / "a", records))
    loader = tfpipe.Loader(
        source, task, batch_size=chance.randint(1, 20), seed=seed, batching=batching, keep_text=True
    )

    seen, batches = [], list(loader.dataset().as_numpy_iterator())
    for batch in batches:
        texts = zip(batch["original_articles"], batch["original_abstracts"], strict=True)
        rows = pairs(*((article.decode(), abstract.decode()) for article, abstract in texts))
        *id_lists, unknown = zip(*(oracle(row, KNOWN, *limits, convention) for row in rows), strict=True)
        for (key, lengths), lists in zip(ID_KEYS.items(), id_lists, strict=True):
            assert batch[key].tolist() == padded(lists, vocab.word2id("[PAD]"))
            assert batch[lengths].tolist() == list(map(len, lists))
            assert batch[f"{lengths[:3]}_padding_mask"].tolist() == padded(
                [[1] * len(ids) for ids in lists], 0
            )
        assert batch["art_oovs"].tolist() == padded(unknown, b"")
        assert batch["art_oov_counts"].tolist() == list(map(len, unknown))
        assert batch["example_mask"].tolist() == [1] * len(rows)
        seen += rows
    usable = [r for r in records if (ids := oracle(r, KNOWN, 1, 1))[0] and len(ids[3]) > 1]
    assert sorted(seen, key=str) == sorted(usable, key=str)
    assert (len(batches), loader.skipped) == (loader.steps_per_epoch, len(records) - len(usable))


def padded(lists, value):
    return [[*row, *[value] * (max(map(len, lists)) - len(row))] for row in lists]


@both_batchers
@pytest.mark.parametrize("keep_text", [False, True])
@pytest.mark.slow_after_first
def test_elements_are_as_the_ports_declare(small, batching, keep_text):
    spec = tfpipe.Loader(*small, batch_size=4, batching=batching, keep_text=keep_text).dataset().element_spec
    ports = [port for port in ports_by_name(small[1]).values() if keep_text or port.dtype != "string"]
    assert spec == {port.name: tf.TensorSpec([None] * (1 + len(port.axes)), port.dtype) for port in ports}


def test_a_stock_model_trains_as_the_docs_say(small):
    source, task = small
    task = tfpipe.Summarize(task.vocab, pointer_gen=False)
    dataset = tfpipe.Loader(source, task, batch_size=32).dataset(as_supervised=True)
    model = keras.Sequential([keras.layers.Embedding(8, 8, embeddings_initializer="zeros")])
    model.compile(
        "sgd", keras.losses.SparseCategoricalCrossentropy(True, reduction="mean_with_sample_weight")
    )
    history = model.fit(dataset.map(lambda x, y, w: (x["dec_batch"], y, w)), shuffle=False, verbose=0).history
    assert history["loss"] == pytest.approx([np.log(8)])


def test_as_supervised(small):
    loader = tfpipe.Loader(*small, batch_size=4)
    batch, (x, y, weights) = next(iter(loader.dataset())), next(iter(loader.dataset(as_supervised=True)))
    assert x.keys() == batch.keys() - {"target_batch", "dec_padding_mask"}
    np.testing.assert_array_equal(y, batch["target_batch"])
    np.testing.assert_array_equal(weights, batch["dec_padding_mask"])


@both_batchers
@pytest.mark.slow_after_first
def test_boundaries_fix_shapes_with_masked_fillers(small, batching):
    dataset = tfpipe.Loader(
        *small, batch_size=4, boundaries=[8, 3], batching=batching, keep_text=True
    ).dataset()
    assert dataset.element_spec["target_batch"].shape == [4, 6]
    assert sorted(id_rows(dataset)) == sorted(id_rows(tfpipe.Loader(*small, batch_size=4).dataset()))
    fillers = 0
    for batch in dataset.as_numpy_iterator():
        assert batch["enc_batch"].shape == (4, 3 if batch["enc_lens"].max() <= 3 else 8)
        assert (batch["enc_padding_mask"].sum(1) == batch["enc_lens"]).all()
        filler = batch["example_mask"] == 0
        assert (batch["enc_lens"][filler] == 1).all()
        assert not batch["dec_padding_mask"][filler].any()
        fillers += filler.sum()
    assert fillers >= 3


@both_batchers
@pytest.mark.slow_after_first
def test_ranks_slice_one_global_batch(small, batching):
    def batches(**options):
        return list(
            tfpipe.Loader(*small, batch_size=4, batching=batching, **options).dataset().as_numpy_iterator()
        )

    for whole, *slices in zip(
        batches(), batches(rank=0, world_size=2), batches(rank=1, world_size=2), strict=True
    ):
        assert [len(part["enc_lens"]) for part in slices] == [2, 2]
        real = np.concatenate([part["example_mask"] for part in slices]) > 0
        for key, expected in whole.items():
            np.testing.assert_array_equal(np.concatenate([part[key] for part in slices])[real], expected)


@pytest.mark.parametrize("boundaries", [None, [4, 8]])
@pytest.mark.slow_after_first
def test_steps_of_ones_own_between_examples_and_batches(small, boundaries):
    loader = tfpipe.Loader(*small, batch_size=4)
    examples = (
        loader.examples().filter(lambda e: e["dec_lens"] == 2).map(lambda e: e | {"mine": e["enc_batch"]})
    )
    batches = tfpipe.bucket_and_pad(examples, small[1], batch_size=4, boundaries=boundaries)
    assert sorted(id_rows(batches)) == sorted(row for row in id_rows(loader.dataset()) if len(row[2]) == 2)
    for batch in batches.as_numpy_iterator():
        assert batch["mine"].sum() == (batch["enc_batch"] * batch["example_mask"][:, None]).sum()


def test_the_graph_has_named_stages_and_no_python(small):
    dataset = tfpipe.Loader(*small, batch_size=4).dataset()
    graph = tf.raw_ops.DatasetToGraphV2(input_dataset=tf.data.experimental.to_variant(dataset)).numpy()
    assert b"PyFunc" not in graph
    parsed = tf.compat.v1.GraphDef.FromString(graph)
    nodes = [*parsed.node, *(node for function in parsed.library.function for node in function.node_def)]
    stages = {node.attr["metadata"].s[2:] for node in nodes if "metadata" in node.attr}
    assert stages >= {b"encode", b"batch", b"prefetch"}
    assert {node.name.partition("/")[0] for node in nodes} >= {
        "order",
        "read",
        "parse",
        "tokenize",
        "extend_ids",
        "sort",
    }


def test_empty_records_are_counted_and_all_empty_is_an_error(tmp_path, small):
    path = write_bin(tmp_path / "b", pairs((" ", "b"), ("a", "b"), ("a", "<s> </s>")))
    with pytest.warns(tfpipe.DataWarning, match="skipped 2 of 3 records with an empty article or abstract"):
        assert tfpipe.Loader(tfpipe.read(path), small[1], batch_size=4).skipped == 2
    with pytest.raises(tfpipe.DataError, match="every record has an empty"):
        tfpipe.Loader(tfpipe.read(write_bin(path, pairs(("a", "")))), small[1], batch_size=4, epochs=None)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": None},
        {"batch_size": 0},
        {"epochs": 0},
        {"seed": -1},
        {"batching": "fast"},
        {"boundaries": []},
        {"boundaries": [4]},
        {"world_size": 3, "rank": 0},
        {"rank": 1},
        {"drop_remainder": True, "batch_size": 22, "epochs": None},
    ],
    ids=str,
)
def test_impossible_settings(small, options):
    with pytest.raises(tfpipe.ConfigError, match=next(iter(options))):
        tfpipe.Loader(*small, **{"batch_size": 4} | options)


def test_tensorflows_private_map_still_runs_on_one_thread():
    mapped = map_inline(tf.data.Dataset.range(2), lambda number: {"twice": 2 * number})
    graph = tf.compat.v1.GraphDef.FromString(mapped._as_serialized_graph().numpy())
    assert [node.attr["use_inter_op_parallelism"].b for node in graph.node if node.op == "MapDataset"] == [
        False
    ]
    assert list(mapped.as_numpy_iterator()) == [{"twice": 0}, {"twice": 2}]


def test_a_loop_gets_arrays_of_its_own():
    task = tfpipe.Summarize(tfpipe.Vocab.build(["a"]))
    loader = tfpipe.Loader(tfpipe.read([("a " * n, "a") for n in range(1, 6)]), task, batch_size=2)
    flags = [array.flags for batch in loader for array in batch.values()]
    assert {(each.c_contiguous, each.writeable, each.owndata) for each in flags} == {(True, True, True)}
