import random
from collections import Counter
from functools import partial

import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab, pairs, write_jsonl
from tfpipe.text import counting
from tfpipe.text.vocab import without_rare_words


def words(vocab):
    return [vocab.id2word(number) for number in range(4, len(vocab))]


def load(tmp_path, content, **options):
    (tmp_path / "vocab").write_bytes(content)
    return tfpipe.Vocab.load(tmp_path / "vocab", **options)


def test_the_real_vocabulary_is_not_shifted_by_no_break_spaces(data):
    vocab = tfpipe.Vocab.load(data / "cnndm" / "vocab", max_size=50_000)
    assert len(vocab) == vocab.size() == 50_000
    assert vocab.id2word(49_999) == "chaudhary"


@pytest.mark.parametrize(("convention", "first"), [("default", "[PAD] [UNK]"), ("see2017", "[UNK] [PAD]")])
def test_ids(tmp_path, convention, first):
    vocab = make_vocab(tmp_path, "abc", max_size=6, convention=convention)
    assert " ".join(map(vocab.id2word, range(len(vocab)))) == f"{first} [START] [STOP] a b"
    assert vocab.word2id("c") == vocab.word2id("[UNK]") == vocab.unk_id
    for out_of_range in (-1, 6):
        with pytest.raises(ValueError, match="no id"):
            vocab.id2word(out_of_range)


def test_lookups_in_the_graph(tmp_path):
    vocab = make_vocab(tmp_path, "ab")
    assert tf.function(vocab.words_to_ids)(tf.constant(["b", "z", "[STOP]"])).numpy().tolist() == [5, 1, 1]
    assert tf.function(vocab.ids_to_words)(tf.constant([4, 3, 9])).numpy().tolist() == [
        b"a",
        b"[STOP]",
        b"[UNK]",
    ]


@pytest.mark.parametrize(
    "content",
    [
        "é 9\nb\u00a0c 1".encode(),
        "\ufeffé\t9\r\n\r\nb\u00a0c\t1\r\n".encode(),
        "é 9\rb\u00a0c 1\r".encode("utf-16"),
        "é\nb\u00a0c\n".encode(),
    ],
)
def test_saved_forms(tmp_path, content):
    assert words(load(tmp_path, content)) == ["é", "b\u00a0c"]


def test_one_warning_covers_all_skipped_lines(tmp_path):
    with pytest.warns(tfpipe.DataWarning) as caught:
        vocab = load(tmp_path, b"a 9\nx y 8\n[UNK] 7\na 6\nlone\n\xff 5\n<s> 4\nb 3\n")
    assert words(vocab) == ["a", "b"]
    assert len(caught) == 1
    assert "3 malformed (lines 2, 5, 6); 2 special (lines 3, 7); 1 repeated (line 4)" in str(
        caught[0].message
    )


@pytest.mark.parametrize("content", [b"", b"\n\n", b"[PAD] 3\n", b"not a vocabulary\n"])
def test_no_words_is_an_error(tmp_path, content):
    with pytest.raises(tfpipe.DataError, match="vocab: the vocabulary has no words"):
        load(tmp_path, content)


@pytest.mark.parametrize(
    "options", [{"max_size": 4}, {"max_size": 1e4}, {"tokenizer": "x"}, {"convention": "x"}]
)
def test_impossible_settings(tmp_path, options):
    with pytest.raises(tfpipe.ConfigError, match=next(iter(options))):
        make_vocab(tmp_path, "a", **options)


def test_build_save_and_load(tmp_path):
    source = tfpipe.read(write_jsonl(tmp_path / "a", pairs(("c b [UNK] c", "<s>a c</s>"), ("z", "b"))))
    tfpipe.Vocab.build(source, max_size=7).save(tmp_path / "vocab")
    assert (tmp_path / "vocab").read_text() == "c 3\nb 2\na 1\n"
    assert words(tfpipe.Vocab.build(["Hi, hi"], tokenizer="words")) == ["hi", ","]


def test_a_first_word_like_a_byte_order_mark_survives(tmp_path):
    tfpipe.Vocab.build(["\ufeffa \ufeffa a"]).save(tmp_path / "vocab")
    assert words(tfpipe.Vocab.load(tmp_path / "vocab")) == ["\ufeffa", "a"]


def test_rare_words_are_dropped_only_where_counts_tell(tmp_path):
    assert words(without_rare_words(load(tmp_path, b"a 9\nb 5\nc 4\n"), 100, 5)) == ["a", "b"]
    assert words(without_rare_words(load(tmp_path, b"a\nb\nc\n"), 6, 5)) == ["a", "b"]


def test_counts_that_outgrow_memory_stay_exact(monkeypatch, tmp_path):
    monkeypatch.setattr(counting, "_WORDS_IN_MEMORY", 20)
    monkeypatch.setattr(counting, "groups", partial(counting.groups, characters=200))
    chance = random.Random(0)
    texts = [" ".join(f"é{int(chance.paretovariate(0.4))}" for _ in range(9)) for _ in range(100)]
    expected = sorted(Counter(" ".join(texts).split()).items(), key=lambda item: (-item[1], item[0]))
    tfpipe.Vocab.build(texts, max_size=64).save(tmp_path / "vocab")
    assert (tmp_path / "vocab").read_text("utf-8") == "".join(
        f"{word} {count}\n" for word, count in expected[:60]
    )


def test_windows_1252_is_announced(tmp_path):
    (tmp_path / "vocab").write_bytes("café\t2\r\nthe\t1\r\n".encode("cp1252"))
    with pytest.warns(tfpipe.DataWarning, match="Windows-1252"):
        assert tfpipe.Vocab.load(tmp_path / "vocab").word2id("café") == 4


def test_a_dict_of_lists_is_a_table_and_any_other_lists_words():
    table, counts = tfpipe.Vocab.build({"text": ["a b", "c"]}), tfpipe.Vocab.build({"text": 3, "a": 1})
    assert [word in table for word in ("text", "a", "c")] == [False, True, True]
    assert [word in counts for word in ("text", "a", "c")] == [True, True, False]
