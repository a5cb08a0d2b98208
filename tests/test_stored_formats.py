"""`stored/` holds folders as each format version wrote them. They are never written again."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import tfpipe.models
from tests.support import assert_same_arrays
from tfpipe.api import training_job
from tfpipe.summarize.settings import SummarySettings

V1, V2, V3, V4, V5, V6, V7, V8 = (Path(__file__).parent / "stored" / f"v{number}" for number in range(1, 9))


def test_a_prepared_folder_and_a_model_of_version_1():
    corpus = tfpipe.load(V1 / "prepared")
    assert list(corpus["train"])[1] == {
        "article": "Zoë beat Bo in the final.",
        "abstract": "Zoë won the final.",
    }
    dataset = tfpipe.Loader(corpus["train"], tfpipe.Summarize(corpus.vocab), batch_size=3).dataset()
    model = keras.saving.load_model(V1 / "run" / "model.keras")
    assert model.evaluate(dataset, verbose=0) == pytest.approx([0.167596, 1, 0.167472], abs=1e-5)
    assert int(model.optimizer.iterations) == 150


def test_a_run_folder_of_version_1():
    assert tfpipe.Predictor.load(V1 / "run")(["Xq beat Yy in the final."]) == ["Xq won the final."]


def test_the_settings_of_version_1_do_not_follow_later_presets():
    settings = training_job(str(V1 / "prepared"), {}, V1 / "run" / "run.json").given
    assert (settings.optimizer, settings.learning_rate, settings.consensus) == ("adam", 0.03, False)
    assert settings.over({"word_dropout": 0.5, "precision": "mixed_float16"}) == settings
    assert SummarySettings(coverage_from=9).over(settings.given).coverage


def test_the_folders_of_version_2():
    assert tfpipe.Predictor.load(V2 / "run")(["Xq beat Yy in the final."]) == ["Xq won the final."]
    assert tfpipe.load(V2 / "tokens")["train"][1]["tokens"] == [*"Zoë beat Bo in the final.".encode(), 256]
    assert tfpipe.Predictor.load(V2 / "reader")(tfpipe.load(V2 / "questions")["train"]) == ["yes", "no"]


@pytest.mark.slow
def test_a_run_of_version_2_resumes_to_the_loss_that_its_own_release_reaches(cli, tmp_path):
    run = shutil.copytree(V2 / "unfinished", tmp_path / "run")
    output = cli("train", V2 / "prepared", "--out", run, "--steps", 6)
    assert "tfpipe upgrade" in output.err
    assert "Epoch 6, step 6:  loss 2.309" in output.out + output.err
    assert not tfpipe.Predictor.load(run).model.cues


def test_a_run_folder_of_version_3():
    predictor = tfpipe.Predictor.load(V3 / "run")
    assert predictor(["Xq beat Yy in the final."]) == ["Xq won the final."]
    dataset = tfpipe.Loader(tfpipe.load(V2 / "prepared")["train"], predictor.task, batch_size=3).dataset()
    model = keras.saving.load_model(V3 / "run" / "model.keras")
    assert model.evaluate(dataset, verbose=0) == pytest.approx([0.094669, 1], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "data", "arrays", "total"),
    [
        pytest.param("unfinished", "prepared", 130, 808.9868, marks=pytest.mark.slow),
        ("unfinished_reader", "questions", 28, 49.33088),
    ],
)
def test_a_run_of_version_3_resumes_to_its_own_releases_variables(cli, tmp_path, name, data, arrays, total):
    """A checkpoint holds variables by position, so a model must not gain one, not even for a metric."""
    run = shutil.copytree(V3 / name, tmp_path / "run")
    assert "Resuming after step 3" in cli("train", V2 / data, "--out", run, "--steps", 6).err
    with np.load(run / "checkpoints" / "step_000000000006.npz") as stored:
        weights = [array for array in stored.values() if array.dtype.kind == "f" and array.ndim]
        assert len(stored) == arrays
    assert sum(np.abs(array).sum() for array in weights) == pytest.approx(total, rel=1e-3)


def test_a_prepared_folder_of_version_3_has_its_kept_fields():
    records = sorted(tfpipe.load(V4 / "prepared")["train"], key=lambda record: record["id"])
    kept = [(record["tags"], record["sample_weight"]) for record in records[:3]]
    assert kept == [([], 1), (["a"], 1.5), (["a", "a"], 2)]


@pytest.mark.parametrize(
    "version", [V2, V5, *(pytest.param(each, marks=pytest.mark.slow) for each in (V1, V4))]
)
@pytest.mark.slow_after_first
def test_an_upgrade_keeps_the_records_the_fingerprint_and_the_batches(cli, tmp_path, version):
    folder = shutil.copytree(version / "prepared", tmp_path / "prepared")
    assert ("needs no upgrade" if version == V5 else "Wrote the stored ids") in cli("upgrade", folder).out
    before, after = (tfpipe.load(path) for path in (version / "prepared", folder))
    assert (list(after["train"]), after["train"].stored_ids.rejection_reason(after.vocab)) == (
        list(before["train"]),
        None,
    )
    assert [path.name for path in folder.glob("ids*")] == ["ids_train"]
    task = tfpipe.Summarize(before.vocab, word_shapes=True)
    text = tfpipe.Loader(before["train"].map(dict), task, batch_size=2)
    ids = tfpipe.Loader(after["train"], task, batch_size=2)
    assert ids.fingerprint == text.fingerprint
    for found, expected in zip(ids, text, strict=True):
        assert_same_arrays(found, expected)


@pytest.mark.slow
def test_a_run_of_version_4_goes_on_with_its_shards_in_a_new_order(cli, tmp_path):
    command = (
        "train",
        V4 / "shards",
        "--out",
        shutil.copytree(V4 / "unfinished", tmp_path / "run"),
        "--steps",
        6,
    )
    assert "--new-order" in cli(*command, status=2).err
    output = cli(*command, "--new-order").err
    assert "Resuming after step 3, with a new pass" in output
    assert "Epoch 2, step 6:" in output


@pytest.mark.slow
def test_a_run_of_version_6_resumes_from_its_bookmark_to_the_loss_of_an_unbroken_one(cli, tmp_path):
    run = shutil.copytree(V1.with_name("v10") / "unfinished", tmp_path / "run")
    assert "Epoch 3, step 9:  loss 2.186" in cli("train", V4 / "shards", "--out", run, "--steps", 9).err


def test_a_run_of_version_5_with_a_model_of_version_4():
    predictor = tfpipe.Predictor.load(V6 / "reader")
    assert (predictor.model.highway.depth, predictor.task.whole_vocab) == (1, True)
    assert predictor(tfpipe.load(V2 / "questions")["train"]) == ["yes", "no"]


def test_the_ids_of_version_4_are_not_used_where_they_take_marks_for_words(cli, tmp_path):
    folder = shutil.copytree(V7 / "prepared", tmp_path / "prepared")
    task = tfpipe.Summarize(tfpipe.load(folder).vocab)
    before = next(iter(tfpipe.Loader(tfpipe.load(folder)["train"], task, batch_size=6)))
    assert before["dec_lens"].tolist() == [6] * 6  # Five words, and the end.
    assert "Wrote the stored ids" in cli("upgrade", folder).out
    assert tfpipe.load(folder)["train"].stored_ids is not None
    assert_same_arrays(next(iter(tfpipe.Loader(tfpipe.load(folder)["train"], task, batch_size=6))), before)


@pytest.mark.slow
def test_a_released_run_whose_batches_have_changed_goes_on_in_a_new_order(cli, tmp_path, monkeypatch):
    run, fit, starts = shutil.copytree(V7 / "unfinished", tmp_path / "run"), keras.Model.fit, []

    def noting_fit(model, *args, **kwargs):
        starts.append([variable.numpy().tobytes() for variable in model.weights + model.optimizer.variables])
        return fit(model, *args, **kwargs)

    command = "train", V7 / "prepared", "--out", run, "--steps", 5
    assert "--new-order" in cli(*command, status=2).err
    monkeypatch.setattr(keras.Model, "fit", noting_fit)
    assert "Resuming after step 3, with a new pass" in cli(*command, "--new-order").err
    with np.load(V7 / "unfinished" / "checkpoints" / "step_000000000003.npz") as stored:
        assert set(starts[0]) <= {array.tobytes() for array in stored.values()}


@pytest.mark.slow
def test_a_prepared_folder_of_version_5_and_a_checkpoint_of_version_2(cli, tmp_path):
    run = shutil.copytree(V8 / "unfinished", tmp_path / "run")
    output = cli("train", V8 / "prepared", "--out", run, "--steps", 6).err
    assert "Resuming after step 3." in output
    assert "upgrade" not in output
