import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfpipe
from tests.support import pairs, tfpipe_process, write_jsonl
from tfpipe.api import prepare, training_job
from tfpipe.cli.demo_corpus import stories
from tfpipe.training.checkpoints import changed_settings
from tfpipe.training.corpus.options import PrepareOptions
from tfpipe.training.train import Training

TINY = "--emb-dim", 8, "--hidden-dim", 8, "--batch-size", 8


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("controls")
    prepare(
        {"train": write_jsonl(folder / "a", itertools.islice(stories(seed=3), 64))},
        folder / "data",
        PrepareOptions(),
    )
    return folder / "data"


def weights(run):
    return tfpipe.Predictor.load(run).model.get_weights()


def test_a_file_of_settings(tmp_path):
    (path := tmp_path / "a.yaml").write_text("learning-rate: 1e-3\ngrow_at: [5, 9]\ncoverage: true")
    assert training_job("shards", {}, path).given.given == {
        "learning_rate": 0.001,
        "grow_at": "5,9",
        "coverage": True,
    }
    for text, message in [
        ("dropuot: 0", "Did you mean dropout"),
        ("dropout: 1", "below 1"),
        ("seed: 1\nseed: 2", "twice"),
    ]:
        path.write_text(text)
        with pytest.raises(tfpipe.Error, match=f"a.yaml.*{message}"):
            training_job("shards", {}, path)


@pytest.mark.slow
def test_lengths_grow_at_the_given_steps(prepared):
    training = Training(
        training_job(str(prepared), {"grow_at": "1,3", "max_enc_steps": 16, "max_dec_steps": 4}, None)
    )
    shapes = [
        (batch["enc_batch"].shape[1], batch["dec_batch"].shape[1]) for batch in training.batches(0).take(4)
    ]
    assert shapes == [(4, 2), (8, 3), (8, 3), (16, 5)]
    assert next(iter(training.batches(2)))["enc_batch"].shape[1] == 8


@pytest.mark.slow
def test_coverage_on_a_finished_run_is_coverage_from_that_step(cli, prepared, tmp_path):
    cli("train", prepared, "--out", tmp_path / "late", *TINY, "--steps", 3)
    cli("train", prepared, "--out", tmp_path / "late", "--steps", 6, "--coverage")
    cli("train", prepared, "--out", tmp_path / "planned", *TINY, "--steps", 2, "--coverage-from", 50)
    cli("train", prepared, "--out", tmp_path / "planned", "--steps", 6, "--coverage-from", 3)
    assert tfpipe.Predictor.load(tmp_path / "late").model.coverage
    for late, planned in zip(weights(tmp_path / "late"), weights(tmp_path / "planned"), strict=True):
        assert late.any()
        np.testing.assert_allclose(late, planned, atol=1e-5)


@pytest.mark.slow
def test_a_runs_record_repeats_it_and_fine_tuning_starts_from_it(cli, prepared, tmp_path):
    (tmp_path / "a.yaml").write_text("accumulate: 2\nsteps: 9\nbeams: 2")
    cli("train", prepared, "--out", tmp_path / "first", *TINY, "--config", tmp_path / "a.yaml", "--steps", 4)
    stored = json.loads((tmp_path / "first/run.json").read_text())
    assert (stored["training"]["steps"], stored["training"]["accumulate"], stored["decoding"]["beams"]) == (
        4,
        2,
        2,
    )
    cli("train", prepared, "--out", tmp_path / "again", "--config", tmp_path / "first/run.json")

    cli(
        "prepare",
        "--train",
        write_jsonl(tmp_path / "b", itertools.islice(stories(seed=4), 8)),
        "--out",
        tmp_path / "other",
    )
    tuning = "train", tmp_path / "other", "--out", tmp_path / "tuned", "--init-from", tmp_path / "first"
    assert "emb_dim was 8" in cli(*tuning, "--emb-dim", 4, status=2).err
    cli(*tuning, "--steps", 1, "--learning-rate", 1e-9)
    for first, *others in zip(
        *(weights(tmp_path / name) for name in ("first", "again", "tuned")), strict=True
    ):
        np.testing.assert_allclose(others, [first, first], atol=1e-6)


@pytest.mark.slow
def test_xla_compiles_the_step_once_for_each_boundary(cli, tmp_path):
    path = write_jsonl(tmp_path / "a", pairs(*(("a " * (1 + n % 8), "b " * (1 + n % 3)) for n in range(66))))
    cli("prepare", "--train", path, "--out", tmp_path / "data")
    flags = "--xla", "--max-enc-steps", 8, "--epochs", 2, *TINY
    dumping = os.environ | {
        "XLA_FLAGS": f"--xla_dump_to={tmp_path / 'dump'} --xla_backend_optimization_level=0"
    }
    assert tfpipe_process("train", "data", "--out", "run", *flags, cwd=tmp_path, env=dumping).returncode == 0
    assert len(list(tmp_path.glob("dump/*one_step*before_optimizations.txt"))) == 3


@pytest.mark.slow
def test_frozen_vectors_outlive_their_file(cli, data, prepared, tmp_path):
    glove = shutil.copy(data / "jack/glove.500.50d.txt", tmp_path)
    cli(
        "train",
        prepared,
        "--out",
        tmp_path / "run",
        "--embeddings",
        glove,
        "--freeze-embeddings",
        "--steps",
        2,
    )
    Path(glove).unlink()
    cli("train", prepared, "--out", tmp_path / "run", "--steps", 3)
    predictor = tfpipe.Predictor.load(tmp_path / "run")
    assert predictor.model.embedding.embeddings.numpy()[
        predictor.task.vocab.word2id("the"), 0
    ] == pytest.approx(0.418)


def test_a_missing_folder_is_named_before_its_model_is_doubted(tmp_path):
    with pytest.raises(tfpipe.DataError, match="there is no such folder"):
        training_job(str(tmp_path / "none"), {"model": "bow"}, None)


def test_a_schedule_is_the_same_after_its_class_has_moved():
    def rate(module, peak):
        return {"rate": {"module": module, "class_name": "WarmUp", "config": {"peak": peak}}}

    assert not changed_settings(rate("here", 0.1), rate("there", 0.1))
    assert [change.name for change in changed_settings(rate("here", 0.1), rate("here", 0.2))] == ["rate"]
