import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab, pairs, write_bin, write_jsonl, write_tfrecord
from tfpipe.api import prepare
from tfpipe.files.options import ReadOptions
from tfpipe.summarize.prepare import prepare as module
from tfpipe.training.corpus.options import PrepareOptions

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
    assert sorted(corpus["train"], key=str) == RAW != list(corpus["train"])
    assert [len(list(tf.data.TFRecordDataset(path))) for path in sorted(prepared.glob("train*"))] == [3, 3, 1]
    assert (corpus.vocab.tokenizer, corpus.vocab.id2word(4)) == ("words", "hello")
    assert "leak" not in corpus.vocab
    assert tfpipe.Vocab.load(prepared / "vocab").fingerprint == corpus.vocab.fingerprint
    with pytest.raises(tfpipe.ConfigError, match="made with the tokenizer 'words', not 'chars'"):
        tfpipe.Vocab.load(prepared / "vocab", tokenizer="chars")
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
@pytest.mark.filterwarnings("ignore:The text looks raw")
def test_tokenised_text_is_left_alone(tmp_path, write, abstract, chosen, expected):
    path = write(tmp_path / "a", pairs(("U.S.", abstract)))
    prepare({"train": path}, tmp_path / "out", PrepareOptions(tokenizer=chosen))
    vocab = tfpipe.load(tmp_path / "out").vocab
    assert (vocab.tokenizer, "U.S." in vocab) == (expected, expected == "whitespace")


def test_a_given_vocabulary_and_skipped_records(tmp_path):
    make_vocab(tmp_path, "zyx")
    path = write_jsonl(tmp_path / "a", [*RAW, {"article": " ", "abstract": "b"}, {"article": "a"}])
    options = PrepareOptions(vocab=tmp_path / "vocab", vocab_size=6, read=ReadOptions(on_error="skip"))
    with pytest.warns(tfpipe.DataWarning) as caught:
        manifest = prepare({"train": path}, tmp_path / "out", options)
    assert (manifest.splits["train"].records, manifest.splits["train"].skipped) == (7, 2)
    assert [str(warning.message)[:8] for warning in caught][::2] == ["Skipped ", "The voca"]
    assert "line 9: it has no field" in (tmp_path / "out" / "skipped.txt").read_text()
    assert (tmp_path / "out" / "vocab").read_text() == "z 1\ny 1\n"


def test_output_appears_whole_and_replaces_nothing(tmp_path, prepared):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(tfpipe.ConfigError, match="exists"):
        prepare({"train": tmp_path / "b"}, prepared, PrepareOptions())
    (tmp_path / "b").write_text('{"article": "a", "abstract": "b"}\n{')
    with pytest.raises(tfpipe.DataError, match="line 2"):
        prepare({"train": tmp_path / "a", "test": tmp_path / "b"}, tmp_path / "new", PrepareOptions())
    assert set(tmp_path.rglob("*")) == before


def test_force_replaces_a_folder_but_never_the_input(tmp_path, prepared):
    prepare({"train": tmp_path / "b"}, prepared, PrepareOptions(force=True))
    assert tfpipe.load(prepared).splits == ("train",)
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "out"}
    assert not list(prepared.glob("val*"))
    with pytest.raises(tfpipe.ConfigError, match="would delete"):
        prepare({"train": tmp_path / "b"}, tmp_path, PrepareOptions(force=True))


@pytest.mark.slow
def test_a_kill_or_a_full_disk_leaves_no_folder_and_the_next_try_clears_up(tmp_path):
    write_jsonl(tmp_path / "a", pairs(*((f"{n} " * 50, "b") for n in range(30_000))))
    command = [sys.executable, "-m", "tfpipe", "prepare", "--train", "a", "--out", "out"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while not list(tmp_path.glob(".*/*/*train*")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert (process.returncode, (tmp_path / "out").exists()) == (-signal.SIGKILL, False)
    limited = ["sh", "-c", 'ulimit -f 100; exec "$@"', "sh", *command]
    result = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, "File too large" in result.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


@pytest.mark.slow
def test_held_out_shares_keep_copies_together_and_stay_out_of_the_vocabulary(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_RECORDS_PER_SHARD", 100)
    records = pairs(*((f"{word}{n} a a a", "b") for n in range(500) for word in "wW"))
    options = PrepareOptions(val_share=0.1, test_share=0.2)
    prepare({"train": write_jsonl(tmp_path / "a", records)}, tmp_path / "out", options)
    corpus = tfpipe.load(tmp_path / "out")
    numbers = {split: [int(r["article"].split()[0][1:]) for r in corpus[split]] for split in corpus}
    assert [len(set(values)) for values in numbers.values()] == [350, 50, 100]
    assert sorted(n for values in numbers.values() for n in values) == sorted([*range(500)] * 2)
    assert {n for n in range(500) if f"w{n}" in corpus.vocab} == set(numbers["train"])
    assert abs(np.corrcoef(numbers["train"], range(700))[0, 1]) < 0.1


def test_held_out_articles_are_left_out_of_train_unless_they_are_wanted(cli, tmp_path):
    test = write_jsonl(tmp_path / "b", pairs(("hello,  WORLD 3!", "other"), ("new", "x")))
    train = write_jsonl(tmp_path / "a", RAW)
    assert (
        "Left out of train: 1 "
        in cli("prepare", "--train", train, "--test", test, "--out", tmp_path / "apart").out
    )
    corpus = tfpipe.load(tmp_path / "apart")
    assert (sorted(corpus["train"], key=str), len(corpus["test"])) == (RAW[:3] + RAW[4:], 2)
    with pytest.warns(tfpipe.DataWarning, match="1 of the 2 test articles are duplicates of train"):
        prepare({"train": train, "test": test}, tmp_path / "out", PrepareOptions(keep_duplicates=True))
    assert json.loads((tmp_path / "out/manifest.json").read_text())["splits"]["test"]["duplicates"] == {
        "train": 1
    }


def test_damage_that_leaves_sound_files_is_caught(prepared):
    write_tfrecord(prepared / "train_00000.tfrecord", RAW[:2])
    (prepared / "val_00000.tfrecord").unlink()
    corpus = tfpipe.load(prepared)
    for split in corpus:
        with pytest.raises(tfpipe.DataError, match="the manifest"):
            corpus[split]
    with pytest.warns(tfpipe.DataWarning, match="Skipped 1 of 7"):
        assert len(tfpipe.load(prepared, on_error="skip")["train"]) == 6
    write_tfrecord(prepared / "train_00000.tfrecord", RAW[:1] * 3)
    (prepared / "vocab").write_text((prepared / "vocab").read_text().replace("hello", "jello"))
    for use in (lambda: corpus["train"], lambda: corpus.vocab):
        with pytest.raises(tfpipe.DataError, match="checksum is not that in the manifest"):
            use()


def test_a_classic_folder(data):
    corpus = tfpipe.load(data / "cnndm")
    assert [len(corpus[split]) for split in corpus.splits] == [1227, 368, 490]
