import sys

import pytest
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


@pytest.mark.parametrize("name", ["whitespace", "words"])
def test_is_blank_agrees_with_split_on_every_character(name):
    texts = tf.constant(["", *(chr(code) for code in range(0x10000) if not 0xD800 <= code < 0xE000)])
    tokenizer = get_tokenizer(name)
    assert (tokenizer.is_blank(texts) == (tokenizer.split(texts).row_lengths() == 0)).numpy().all()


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
