"""The commands, on TFRecord shards that nobody has prepared."""

import json
import shutil

import pytest

import tfpipe
from tests.support import numbered, scanned, write_shards, write_tfrecord
from tfpipe.loader.plans.streamed import StreamedOrder
from tfpipe.training.checkpoints import Checkpoints

pytestmark = pytest.mark.slow
TINY = ["--hidden-dim", 8, "--emb-dim", 8, "--max-enc-steps", 30, "--max-dec-steps", 8, "--beams", 2]


@pytest.fixture(scope="module")
def records(data):
    return [r | {"id": f"cnn-{n}", "q": 1.0} for n, r in enumerate(scanned(data / "cnndm" / "train_000.bin"))]


@pytest.fixture
def shards(records, tmp_path):
    return write_shards(tmp_path / "shards", records[:400], 4, "GZIP")


def test_from_real_shards_to_summaries_with_their_ids(cli, records, shards, tmp_path):
    run, val = tmp_path / "run", write_tfrecord(tmp_path / "val", records[400:420], "ZLIB")
    output = cli(
        "train", shards / "part-*", "--out", run, "--val", val, "--weight-field", "q", "--steps", 2, *TINY
    )
    assert "counted from 400 records" in output.err
    assert "Resuming after step 2" in cli("train", shards, "--out", run, "--steps", 3).err
    predictor = tfpipe.Predictor.load(run)
    assert predictor.task.vocab.tokenizer == "whitespace"
    summaries = predictor([record["article"] for record in records[400:420]])
    are_cut = [len(record["article"].split()) > predictor.task.max_enc_steps for record in records[400:420]]
    expected = [{"id": f"cnn-{400 + n}", "summary": summaries[n], "truncated": are_cut[n]} for n in range(20)]
    for path in (val, write_tfrecord(tmp_path / "new", records[400:420], "GZIP")):
        assert list(map(json.loads, cli("summarize", run, path, "--keep", "id").out.splitlines())) == expected
    assert json.loads(cli("evaluate", run, "--split", "val", "--json").out)["records"] == 20
    assert "--data" in cli("evaluate", run, status=2).err
    write_tfrecord(shards / "part-004", records[500:700])
    refusal = cli("train", shards, "--out", run, "--steps", 4, status=2).err
    assert "data was 4 files" in refusal
    assert "--new-order" in refusal
    write_tfrecord(val, records[420:430])
    output = cli("train", shards, "--out", run, "--steps", 4, "--new-order")
    assert "Resuming after step 3, with a new pass" in output.err
    assert tfpipe.Predictor.load(run).task.vocab.words == predictor.task.vocab.words
    assert "Resuming after step 4." in cli("train", shards, "--out", run, "--steps", 5).err


def test_shards_that_are_larger_than_the_sample(cli, data, records, tmp_path, monkeypatch):
    monkeypatch.setattr("tfpipe.summarize.shard_corpus.SAMPLED_RECORDS", 64)
    shards = write_shards("ram://larger-than-the-sample", records[:300], 3)
    flags = shards, "--out", tmp_path / "run", "--vocab", data / "cnndm" / "vocab", *TINY
    assert "Nothing would end" in cli("train", *flags, status=2).err
    assert "Stopped at step 10." in cli("train", *flags, "--epochs", 1).out
    report = json.loads(cli("inspect", shards, "--json").out)
    assert report["splits"][shards]["records"] == 64
    assert "first 64 records" in report["warnings"][-1]


def test_damage_is_a_short_message(cli, shards, tmp_path):
    for path in sorted(shards.iterdir())[1:]:
        path.write_bytes(path.read_bytes() * 3 + path.read_bytes()[:-5000])
    *_, where, fix = cli(
        "train", shards, "--out", tmp_path / "run", "--steps", 2, *TINY, status=2
    ).err.splitlines()
    assert where.startswith(f"Error: {shards}/part-00")
    assert ", record 39" in where
    assert fix.startswith("Copy the file again")


def test_a_run_that_meets_a_bad_record_skips_it_or_takes_a_mended_shard(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tfpipe.summarize.shard_corpus.SAMPLED_RECORDS", 1024)
    good, path, run = numbered(48_000), tmp_path / "shard", tmp_path / "run"
    write_tfrecord(path, [*good[:-9], good[-9] | {"article": b"caf\xe9"}, *good[-8:]], "GZIP")
    flags = "--steps", 48, "--batch-size", 1024, "--checkpoint-every", 4, "--shuffle-megabytes", 1, *TINY
    assert "record 47,992" in cli("train", path, "--out", run, *flags, status=2).err
    mended = shutil.copytree(run, tmp_path / "mended")
    output = cli("train", path, "--out", run, "--steps", 48, "--on-error", "skip").err
    assert "Resuming after step" in output
    assert "Skipped 1 bad record" in output
    write_tfrecord(path, good, "GZIP")
    steps = "--steps", Checkpoints(mended / "checkpoints").newest()["batches_trained"] + 1
    assert "--new-order" in cli("train", path, "--out", mended, *steps, status=2).err
    assert "with a new pass" in cli("train", path, "--out", mended, *steps, "--new-order").err


def test_a_new_stage_does_not_read_from_the_start(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tfpipe.summarize.shard_corpus.SAMPLED_RECORDS", 1024)  # Two steps to an epoch.
    monkeypatch.setattr("tfpipe.loader.order._WINDOW_RECORDS", (1, 1))  # Four to a window.
    starts, seek = [], StreamedOrder.seek
    monkeypatch.setattr(
        StreamedOrder, "seek", lambda self, batch: starts.append((batch, seek(self, batch))) or starts[-1][1]
    )
    path = write_tfrecord(tmp_path / "shard", numbered(8000))
    cli("train", path, "--out", tmp_path / "run", "--steps", 12, "--batch-size", 512, "--grow-at", 11, *TINY)
    assert (starts[-1][0], starts[-1][1].unread) == (11, 3)


def test_profile(cli, shards, tmp_path):
    report = json.loads(
        cli(
            "profile", shards, "--logdir", tmp_path / "logs", "--steps", 2, "--json", *TINY[:2], *TINY[4:8]
        ).out
    )
    assert {"tokenize", "extend_ids"} <= report["stage_seconds"].keys()


def test_what_cannot_be_streamed_or_written_is_refused_by_name(cli, data, shards, tmp_path):
    assert "ram://bucket/run is remote" in cli("train", shards, "--out", "ram://bucket/run", status=2).err
    assert "tfpipe prepare" in cli("train", data / "jack" / "SQuAD*", "--out", tmp_path / "run", status=2).err
    assert (
        "--val is for streamed files"
        in cli("train", data / "cnndm", "--out", tmp_path / "run", "--val", shards, status=2).err
    )
