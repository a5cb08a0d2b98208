import warnings

import pytest
import tensorflow as tf

import tfpipe
from tests.support import encode, expected_digests, id_rows, ids_digest, make_vocab


def test_the_worked_example(tmp_path):
    named = "germany beat argentina world cup final won goal scored".split(" ")  # noqa: SIM905
    words = [
        "the",
        ".",
        "in",
        "a",
        *(f"w{n}" for n in range(8, 100)),
        *named,
        *(f"w{n}" for n in range(109, 50_000)),
    ]
    article = "germany beat argentina in the world cup final . mario götze scored the winning goal ."
    batch = encode(
        tfpipe.Summarize(make_vocab(tmp_path, words)), (article, "<s> germany won the world cup . </s>")
    )
    shared = [100, 101, 102, 6, 4, 103, 104, 105, 5]
    assert batch["enc_batch"].numpy().tolist() == [[*shared, 1, 1, 108, 4, 1, 107, 5]]
    assert batch["enc_batch_extend_vocab"].numpy().tolist() == [
        [*shared, 50000, 50001, 108, 4, 50002, 107, 5]
    ]
    assert batch["dec_batch"].numpy().tolist() == [[2, 100, 106, 4, 103, 104, 5]]
    assert batch["target_batch"].numpy().tolist() == [[100, 106, 4, 103, 104, 5, 3]]
    assert [word.decode() for word in batch["art_oovs"].numpy()[0]] == ["mario", "götze", "winning"]


@pytest.mark.parametrize("name", ["train_000", "val_013", "test_011"])
@pytest.mark.parametrize("batching", ["window", "bucket"])
@pytest.mark.slow_after_first
def test_every_row_matches_the_released_code(data, name, batching):
    vocab = tfpipe.Vocab.load(data / "cnndm" / "vocab", max_size=50_000, convention="see2017")
    source = tfpipe.read(data / "cnndm" / f"{name}.bin")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tfpipe.DataWarning)
        is_bucketed = batching == "bucket"  # In file order nothing is.
        loader = tfpipe.Loader(
            source, tfpipe.Summarize(vocab), batch_size=16, shuffle=is_bucketed, batching=batching
        )
    found, expected = list(map(ids_digest, id_rows(loader.dataset()))), expected_digests(data, name)
    if is_bucketed:
        assert loader.steps_per_epoch > -(-len(expected) // 16)  # Each bucket ends with a short batch.
        found, expected = sorted(found), sorted(expected)
    assert found == expected
    assert loader.skipped == len(source) - len(expected)


def test_without_the_pointer(tmp_path):
    task = tfpipe.Summarize(make_vocab(tmp_path, "a"), pointer_gen=False)
    batch = encode(task, ("a x", "x a"))
    assert batch["target_batch"].numpy().tolist() == [[1, 4, 3]]
    assert batch.keys() == {port.name for port in task.ports}
    assert not batch.keys() & {"enc_batch_extend_vocab", "art_oov_counts", "art_oovs"}


def test_the_task_uses_its_vocabularys_tokenizer(tmp_path):
    task = tfpipe.Summarize(make_vocab(tmp_path, ["hi", ","], tokenizer="words"), max_enc_steps=3)
    batch = encode(task, ("Hi, Zoë! Hi", "<s>ZOË!</s>"))
    assert batch["enc_batch_extend_vocab"].numpy().tolist() == [[4, 5, 6]]
    assert batch["target_batch"].numpy().tolist() == [[6, 1, 3]]
    records = {"article": tf.constant(["a", "\u00a0", "a"]), "abstract": tf.constant(["b", "b", "<s> </s>"])}
    assert task.usable(records).numpy().tolist() == [True, False, False]


@pytest.mark.parametrize("options", [{"max_enc_steps": 0}, {"max_dec_steps": "9"}, {"vocab": "path"}])
def test_impossible_settings(tmp_path, options):
    with pytest.raises(tfpipe.ConfigError, match=next(iter(options))):
        tfpipe.Summarize(**{"vocab": make_vocab(tmp_path, "a")} | options)


@pytest.mark.parametrize("tokenizer", ["words", "whitespace"])
@pytest.mark.slow_after_first
def test_word_shapes(tmp_path, tokenizer):
    vocab = make_vocab(tmp_path, "a", tokenizer=tokenizer, convention="see2017")
    task = tfpipe.Summarize(vocab, max_enc_steps=12, word_shapes=True)
    texts = [("zoë ? iPhone Zoe\u0308 ÉNA B52 42 2001 3.5 中 I Я Cut", "a"), ("Ab", "a")]
    loader = tfpipe.Loader(tfpipe.read(texts), task, batch_size=2, shuffle=False)
    assert next(iter(loader.dataset()))["enc_shapes"].numpy().tolist() == [
        [0, 1, 2, 3, 4, 5, 6, 7, 5, 0, 3, 3],
        [3, *[0] * 11],
    ]
