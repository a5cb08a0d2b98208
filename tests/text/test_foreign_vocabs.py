"""Other tools' vocabularies, and WordPiece beyond English."""

import io
import json
import pickle
import unicodedata

import pytest

import tfpipe
from tfpipe.text.vocab import restore, store

WORDS = ("the", "ferry", "rain")


@pytest.mark.parametrize(
    "content",
    [
        {"the": 0, "ferry": 1, "rain": 2},
        {"rain": 3, "the": 1, "ferry": 2},
        {"the": 7, "ferry": 80, "rain": 900},
        {"ferry": 20, "the": 90, "rain": 20},
        {"the": 4, "ferry": 3, "rain": 2},
        {"1": "ferry", "0": "the", "2": "rain"},
        list(WORDS),
    ],
    ids=range(7),
)
@pytest.mark.parametrize(("indent", "encoding"), [(None, "utf-8"), (1, "utf-8-sig"), (0, "utf-16")])
def test_json(tmp_path, content, indent, encoding):
    (tmp_path / "a").write_text(json.dumps(content, indent=indent), encoding)
    assert tfpipe.Vocab.load(tmp_path / "a").words == WORDS


def sentencepiece_model():
    import sentencepiece

    options = {"vocab_size": 15, "hard_vocab_limit": False, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(WORDS), model_writer=(model := io.BytesIO()), **options
    )
    return model.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<unk>\t0\n<s>\t0\n▁the\t-3.1\ns\t-5\n".encode(), r"SentencePiece's \.vocab.*\n.*\.model"),
        (sentencepiece_model, "SentencePiece model.*\n.*--tokenizer sentencepiece:"),
        (b'{"version": "1.0", "model": {"vocab": {"a": 0}}}', r"tokenizer\.json"),
        ('{"Ġthe": 0, "a": 1}'.encode(), "sub-word tokenizer"),
        (b"#version: 0.2\nh e\n", "BPE merges"),
        (b'{"the":0,"fer', "starts as JSON"),
        (b'{"the": [1]}', "no list of words"),
        (pickle.dumps(WORDS), "pickle"),
        (b"a 0.1 0.2\n" * 20 + b"b 1\n", "no vocabulary"),
    ],
    ids=range(9),
)
def test_the_others_are_named(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content() if callable(content) else content)
    with pytest.raises(tfpipe.DataError, match=message):
        tfpipe.Vocab.load(tmp_path / "a")


def pieces_of(tmp_path, pieces, text):
    (tmp_path / "pieces").write_text("\n".join(["[PAD]", "[UNK]", "x", "##s", *pieces]), "utf-8")
    return tfpipe.Vocab.build([text], tokenizer=f"wordpiece:{tmp_path / 'pieces'}")


@pytest.mark.parametrize(
    "text",
    [
        "कुछ किताब",
        "বইটি পড়ুন",
        "புத்தகம் படி",
        "หนังสือ ดี",
        "كِتَاب جَيِّد",
        "שָׁלוֹם",
        "tiếng việt",
        "Мой Йод",
        "한국어 책",
        "がっこう",
        "Éa éa",
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_wordpiece_spells_text_as_its_pieces_are(tmp_path, text, form):
    pieces = unicodedata.normalize(form, text).split()
    vocab = pieces_of(tmp_path, pieces, text)
    assert [piece.decode() for piece in vocab.tokenize(text).numpy()] == pieces
    store(vocab, tmp_path)
    assert restore(tmp_path, vocab.tokenizer).tokenize(text).numpy().tolist() == [
        each.encode() for each in pieces
    ]


def test_a_stored_wordpiece_keeps_the_rule_that_it_was_made_with(tmp_path):
    store(vocab := pieces_of(tmp_path, ["café", "cafe"], "Café"), tmp_path)
    assert vocab.words == ("café",)
    assert restore(tmp_path, "wordpiece").tokenize("Café").numpy().tolist() == [b"cafe"]


def test_a_very_long_word_stays_unknown():
    assert tfpipe.Vocab.build(["a" * 1000 + " " + "b" * 1001]).words == ("a" * 1000,)
