import random

import pytest
import regex
import tensorflow as tf

import tfpipe
from tfpipe.text.shapes import SHAPES

PARTS = [
    "ab",
    "Ab",
    "AB",
    "é",
    "İ",
    "Σ",
    "ß",
    "1",
    "23",
    "中",
    ".",
    ",",
    "'",
    " ",
    " ",
    " ",
    "\n",
    "\u00a0",
    "\u0301",
    "\0",
]


def shape(written):
    return max(
        number for number, pattern in enumerate(SHAPES) if regex.fullmatch(f"(?s)▁?{pattern}", written)
    )


@pytest.mark.parametrize("name", ["whitespace", "words", "chars", "wordpiece"])
def test_the_lookup_of_common_chunks_changes_no_token(tmp_path, name):
    (tmp_path / "pieces").write_text("a\n##b\n1\n##2\n,\n")
    chance, spec = random.Random(0), f"{name}:{tmp_path}/pieces" if name == "wordpiece" else name
    texts = ["".join(chance.choices(PARTS, k=chance.randrange(14))) for _ in range(600)]
    vocab = tfpipe.Vocab.build(texts[:100], tokenizer=spec, max_size=40)
    tokens, written = (
        split(tf.constant(texts)).to_list() for split in (vocab.splitter.split, vocab.splitter.as_written)
    )
    expected = [
        [(token, shape(each.decode())) for token, each in zip(*rows, strict=True)]
        for rows in zip(tokens, written, strict=True)
    ]
    for needed in (None, 1, 3):
        codes, unknown = vocab.lexicon.encode(tf.constant(texts), needed, with_shapes=True)
        words = [*(vocab.id2word(n).encode() for n in range(len(vocab))), *unknown.numpy()]
        assert len(set(words)) == len(words)
        found = [[(words[code // 8], code % 8) for code in row[:needed]] for row in codes.to_list()]
        assert found == [row[:needed] for row in expected]


def test_invalid_bytes_leave_the_shapes_of_other_chunks_alone():
    task = tfpipe.Summarize(tfpipe.Vocab.build(["a"], tokenizer="words"), word_shapes=True)
    batch = task.encode({"article": [b"\xed\xa0\x80 NASA 42"]})
    assert batch["enc_shapes"][0, -2:].numpy().tolist() == [4, 6]


@pytest.mark.slow
def test_encode_in_a_saved_model_of_ones_own(tmp_path, caplog):
    module, task = tf.Module(), tfpipe.Summarize(tfpipe.Vocab.build(["a b"], tokenizer="words"))
    module.tables = task.vocab.tables
    module.ids = tf.function(
        lambda texts: task.encode({"article": texts})["enc_batch"], [tf.TensorSpec([None], tf.string)]
    )
    tf.saved_model.save(module, tmp_path)
    assert tf.saved_model.load(tmp_path).ids(["B a, c"]).numpy().tolist() == [[5, 4, 1, 1]]
    assert "AutoGraph" not in caplog.text
