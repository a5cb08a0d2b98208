import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab, pairs, write_bin, write_jsonl, write_tfrecord
from tfpipe.corpus import prepare as module
from tfpipe.corpus.prepare import PrepareOptions, prepare

RAW = pairs(*((f"Hello, World {n}!", "Hello.") for n in range(7)))


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_RECORDS_PER_SHARD", 3)
    splits = {
        "train": write_jsonl(tmp_path / "a", RAW),
        "val": write_jsonl(tmp_path / "b", pairs(("leak", "x"))),
    }
    prepare(splits, tmp_path / "out", PrepareOptions())
    return tmp_path / "out"


def test_text_is_kept_and_the_vocabulary_comes_from_training_alone(prepared):
    corpus = tfpipe.load(prepared)
    assert corpus.splits == ("train", "val")
    assert list(corpus["train"]) == RAW
    assert [len(list(tf.data.TFRecordDataset(path))) for path in sorted(prepared.glob("train*"))] == [3, 3, 1]
    assert (corpus.vocab.tokenizer, corpus.vocab.id2word(4)) == ("words", "hello")
    assert "leak" not in corpus.vocab
    with pytest.warns(tfpipe.DataWarning, match="made with tokenizer='words'"):
        tfpipe.Vocab.load(prepared / "vocab")
    with pytest.raises(tfpipe.ConfigError, match="no 'test' split"):
        corpus["test"]


@pytest.mark.parametrize(
    ("write", "abstract", "chosen", "expected"),
    [
        (write_bin, "B", None, "whitespace"),
        (write_jsonl, "<s> B </s>", None, "whitespace"),
        (write_tfrecord, "B", None, "words"),
        (write_bin, "B", "words", "words"),
    ],
)
def test_tokenised_text_is_left_alone(tmp_path, write, abstract, chosen, expected):
    path = write(tmp_path / "a", pairs(("U.S.", abstract)))
    prepare({"train": path}, tmp_path / "out", PrepareOptions(tokenizer=chosen))
    vocab = tfpipe.load(tmp_path / "out").vocab
    assert (vocab.tokenizer, "U.S." in vocab) == (expected, expected == "whitespace")


def test_a_given_vocabulary_and_skipped_records(tmp_path):
    make_vocab(tmp_path, "zyx")
    path = write_jsonl(tmp_path / "a", [*RAW, {"article": " ", "abstract": "b"}, {"article": "a"}])
    options = PrepareOptions(vocab=tmp_path / "vocab", vocab_size=6, on_error="skip")
    with pytest.warns(tfpipe.DataWarning) as caught:
        manifest = prepare({"train": path}, tmp_path / "out", options)
    assert (manifest.splits["train"].records, manifest.splits["train"].skipped, len(caught)) == (7, 2, 2)
    assert (tmp_path / "out" / "vocab").read_text() == "z 1\ny 1\n"


def test_output_appears_whole_and_replaces_nothing(tmp_path, prepared):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(tfpipe.ConfigError, match="exists"):
        prepare({"train": tmp_path / "b"}, prepared, PrepareOptions())
    (tmp_path / "b").write_text('{"article": "a", "abstract": "b"}\n{')
    with pytest.raises(tfpipe.DataError, match="line 2"):
        prepare({"train": tmp_path / "a", "test": tmp_path / "b"}, tmp_path / "new", PrepareOptions())
    assert set(tmp_path.rglob("*")) == before


def test_damage_that_leaves_sound_files_is_caught(prepared):
    write_tfrecord(prepared / "train_00000.tfrecord", RAW[:2])
    (prepared / "val_00000.tfrecord").unlink()
    (prepared / "vocab").write_text("hello 14\n")
    corpus = tfpipe.load(prepared)
    for use in (lambda: corpus["train"], lambda: corpus["val"], lambda: corpus.vocab):
        with pytest.raises(tfpipe.DataError, match="the manifest"):
            use()


def test_a_classic_folder(data):
    corpus = tfpipe.load(data / "cnndm")
    assert [len(corpus[split]) for split in corpus.splits] == [1227, 368, 490]
