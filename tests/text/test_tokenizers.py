import io
import random
import sys

import pytest
import regex
import sentencepiece
import tensorflow as tf

import tfpipe
from tfpipe.text.sentences import guessed_sentences, marked_sentences
from tfpipe.text.tokenizers import get_tokenizer


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, World!", "hello , world !"),
        ("Zoë's 3.5 kg, at 9:30.", "zoë ' s 3.5 kg , at 9:30 ."),
        ("GO\u0308TZE don’t 'say'", "götze don ’ t ' say '"),
        ("'más' です ที่นี่", "' más ' で す ที่ นี่"),
        ("Привет,мир", "привет , мир"),
        ("Việt Nam हिन्दी", "việt nam हिन्दी"),
        ("中文abc。", "中 文 abc 。"),
        ("a\0B\u00a0c\x1b[0m\n[UNK]", "a b c [ 0m [ unk ]"),
    ],
)
def test_words(text, expected):
    assert [word.decode() for word in get_tokenizer("words").split(tf.constant([text])).to_list()[0]] == (
        expected.split(" ")
    )


@pytest.mark.parametrize("name", ["whitespace", "words", "chars"])
def test_is_blank_agrees_with_split_on_every_character(name):
    texts = tf.constant(["", *(chr(code) for code in range(0x10000) if not 0xD800 <= code < 0xE000)])
    tokenizer = get_tokenizer(name)
    marked = tf.strings.join(["<s>", texts, "</s>"])
    assert (tokenizer.is_blank(marked, "</?s>") == tokenizer.is_blank(texts)).numpy().all()
    assert (tokenizer.is_blank(texts) == (tokenizer.split(texts).row_lengths() == 0)).numpy().all()


def tokens(tokenizer, texts, needed=None):
    return [
        [word.decode() for word in row[:needed]]
        for row in tokenizer.split(tf.constant(texts), needed).to_list()
    ]


def test_words_against_a_plain_regular_expression():
    chance = random.Random(0)
    texts = [
        "".join(chance.choices("aB1é中.,- \n\u00a0\u200b\x01", k=chance.randrange(20))) for _ in range(500)
    ]
    expected = [regex.findall(r"\d+(?:[.,]\d+)+|[abé1]+|[中.,-]", text.lower()) for text in texts]
    for needed in (None, 1, 3):
        assert tokens(get_tokenizer("words"), texts, needed) == [words[:needed] for words in expected]


@pytest.mark.parametrize("pieces", [None, "a\n##b\n", "A\n##b\n"])
def test_tokens_as_written_stay_in_step_with_the_lowercased_ones(tmp_path, pieces):
    (tmp_path / "vocab.txt").write_text(pieces or "")
    words = get_tokenizer(f"wordpiece:{tmp_path}/vocab.txt" if pieces else "words")
    texts = tf.constant(
        [f"A{chr(code)}b {chr(code)} 1" for code in range(0x10000) if not 0xD800 <= code < 0xE000]
    )
    written, split = words.as_written(texts), words.split(texts)
    assert (written.row_lengths() == split.row_lengths()).numpy().all()
    assert written[ord("É")].numpy().tolist() == ["AÉb".encode(), "É".encode(), b"1"]


def test_a_piece_is_written_as_its_word(tmp_path):
    (tmp_path / "vocab.txt").write_text("play\n##ing\nzoe\n")
    written = get_tokenizer(f"wordpiece:{tmp_path}/vocab.txt").as_written(
        tf.constant(["", "PlayING Zoë, Xq"])
    )
    assert [[word.decode() for word in row] for row in written.to_list()] == [
        [],
        ["PlayING", "PlayING", "Zoë", ",", "Xq"],
    ]


def test_chars():
    chars = get_tokenizer("chars")
    assert tokens(chars, [" Zoe\u0308,\n 中 "]) == [[*"Zoë,▁中"]]
    assert chars.merge(chars.split(tf.constant(["a b,  c"]))).to_list() == [[b"a", b"b,", b"c"]]


@pytest.mark.parametrize(
    ("extra", "expected"), [("", "un ##able , cafe xq 中 [ unk ]"), ("Un", "Un ##able , Café xq 中 [ UNK ]")]
)
def test_wordpiece(tmp_path, extra, expected):
    (tmp_path / "vocab.txt").write_text(f"[PAD]\r\nun\r\n##able\r\n,\r\ncafe\r\nx\r\n{extra}", "utf-8-sig")
    wordpiece = get_tokenizer(f"wordpiece:{tmp_path / 'vocab.txt'}")
    assert tokens(wordpiece, ["Unable, Café xq中[UNK]", ""]) == [expected.split(), []]
    assert wordpiece.merge(tf.ragged.constant([["un", "##able", "x"]])).to_list() == [[b"unable", b"x"]]


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_sentencepiece_against_its_own_library(tmp_path, byte_fallback):
    model, corpus = io.BytesIO(), iter(["The cat sat on the mat.", "A dog ran, far away"] * 9)
    options = {"vocab_size": 300, "hard_vocab_limit": False, "byte_fallback": byte_fallback, "minloglevel": 3}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=corpus, model_writer=model, **options)
    (tmp_path / "a.model").write_bytes(model.getvalue())
    ours, texts = get_tokenizer(f"sentencepiece:{tmp_path / 'a.model'}"), ["The cat, Zoë, ran.", ""]
    assert tokens(ours, texts) == sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(
        texts, out_type=str
    )
    in_graph = tf.function(
        lambda texts: tf.strings.reduce_join(ours.merge(ours.split(texts)), 1, separator=" ")
    )
    assert [text.decode() for text in in_graph(tf.constant(texts)).numpy()] == texts


@pytest.mark.parametrize("name", ["wordpiece", "sentencepiece"])
def test_a_wrong_or_missing_tokenizer_file(tmp_path, name):
    (tmp_path / "a").write_text("the 5\n")
    for spec, message in (
        (name, f"{name}:FILE"),
        (f"{name}:{tmp_path}/a", "is not a"),
        (f"{name}:b", "cannot be read"),
    ):
        with pytest.raises(tfpipe.Error, match=message):
            get_tokenizer(spec)


def test_without_tensorflow_text_only_words_is_lost(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_text", None)
    assert get_tokenizer("whitespace").split(tf.constant(["a b"])).to_list() == [[b"a", b"b"]]
    with pytest.raises(tfpipe.ConfigError, match="pip install tensorflow-text"):
        get_tokenizer("words")


def test_sentences():
    assert marked_sentences("<s> a . b </s><s>c</s>\nd") == ["a . b", "c", "d"]
    assert guessed_sentences("Dr. J. Doe of the U.S. Navy spoke. so do i . ok") == [
        "Dr. J. Doe of the U.S. Navy spoke.",
        "so do i .",
        "ok",
    ]
    assert guessed_sentences("<s> a . b </s>") == ["a . b"]
    assert guessed_sentences("It is 3.5. Why?\nNo\n好。是") == ["It is 3.5.", "Why?", "No", "好。", "是"]
