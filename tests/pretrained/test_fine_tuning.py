"""`tfpipe train --model hf:NAME`. It needs Keras on PyTorch, so `make test-backends` runs most of this."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow_text  # noqa: F401  Loading it between two trainings has crashed the process.
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import tfpipe
from tests.pretrained.tiny import records, save_model
from tests.support import BACKEND, write_jsonl
from tfpipe.training.checkpoints import Checkpoints

pytestmark = pytest.mark.any_backend
on_torch = pytest.mark.skipif(BACKEND != "torch", reason="Keras must be on PyTorch")
STORED = Path(__file__).parents[1] / "stored" / "v11"


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("t5"))


@pytest.fixture
def files(tmp_path):
    return write_jsonl(tmp_path / "a.jsonl", records(56)), write_jsonl(tmp_path / "b.jsonl", records(8, 60))


def opened(folder):
    import transformers

    return (
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
    )


def generated(folder, articles, **options):
    """By `transformers` alone, one article at a time."""
    model, tokenizer = opened(folder)
    prefix = (
        (getattr(model.config, "task_specific_params", None) or {}).get("summarization", {}).get("prefix", "")
    )
    ids = (tokenizer(prefix + article, return_tensors="pt")["input_ids"] for article in articles)
    return [tokenizer.decode(model.generate(each, **options)[0], skip_special_tokens=True) for each in ids]


def variables(run):
    return Checkpoints(run / "checkpoints").newest()["variables"]


@on_torch
@pytest.mark.parametrize("kind", ["t5", "bart", "pegasus"])
def test_a_model_learns_and_its_folder_gives_transformers_the_same_summaries(cli, files, tmp_path, kind):
    base, run = save_model(tmp_path / kind, kind), tmp_path / "run"
    flags = "--steps", 100, "--learning-rate", 0.01, "--warmup-steps", 10, "--dropout", 0
    write_jsonl(files[0], records(800))
    cli("train", files[0], "--val", files[1], "--out", run, "--model", base, *flags)
    shutil.rmtree(base)

    scores = json.loads(cli("evaluate", run, "--split", "val", "--json", "--predictions", tmp_path / "p").out)
    assert scores["rouge1"] > 90 > scores["fixed"]["rouge1"]
    lines = [json.loads(line) for line in (tmp_path / "p").read_text().splitlines()]
    articles, expected = [it["article"] for it in records(8, 60)], [line["summary"] for line in lines]
    assert [line["reference"] for line in lines] == [it["abstract"] for it in records(8, 60)]
    assert cli("summarize", run, files[1]).out.splitlines() == expected == generated(run / "model", articles)
    assert tfpipe.Predictor.load(run / "model")(articles) == expected
    assert len({path.stat().st_mode for path in (run / "model").iterdir()}) == 1

    events = EventAccumulator(str(run / "logs" / "train")).Reload()
    assert [event.step for event in events.Tensors("step_loss")] == list(range(10, 101, 10))
    assert {"lead-1", "fixed", "samples", "validation"} < {path.name for path in (run / "logs").iterdir()}


@on_torch
def test_the_loss_is_that_of_transformers_with_weights_and_without_padding(cli, t5, tmp_path):
    import torch

    weighted = [record | {"w": 1 + record["id"] % 3} for record in records(8)]
    flags = "--steps", 1, "--dropout", 0, "--weight-field", "w"
    cli(
        "train",
        write_jsonl(tmp_path / "a", weighted),
        "--out",
        tmp_path / "run",
        "--model",
        f"hf:{t5}",
        *flags,
    )
    (model, tokenizer), losses, weights = opened(t5), [], []
    for record in weighted:
        ids = tokenizer("sum " + record["article"], text_target=record["abstract"], return_tensors="pt")
        with torch.no_grad():
            losses.append(float(model(ids["input_ids"], labels=ids["labels"]).loss))
        weights.append(record["w"] * ids["labels"].numel())
    state = Checkpoints(tmp_path / "run" / "checkpoints").newest()
    logs = state["callbacks"]["KeepPretrained 0"][2]
    assert logs["loss"] == pytest.approx(np.average(losses, weights=weights), rel=1e-5)


@on_torch
def test_a_run_goes_on_without_naming_its_model_and_another_can_start_from_it(cli, t5, files, tmp_path):
    cli("prepare", "--train", files[0], "--out", data := tmp_path / "data")
    flags = "--model", t5, "--accumulate", 2, "--average-weights", "--precision", "mixed_bfloat16"
    cli("train", data, "--out", tmp_path / "whole", "--steps", 10, *flags)
    assert "during warm-up" in cli("train", data, "--out", tmp_path / "broken", "--steps", 3, *flags).err
    assert "Resuming after step 3" in cli("train", data, "--out", tmp_path / "broken", "--steps", 10).err
    np.testing.assert_equal(variables(tmp_path / "broken"), variables(tmp_path / "whole"))
    assert "prefix was sum" in cli("train", data, "--out", tmp_path / "whole", "--prefix", "a", status=2).err

    cli("train", data, "--out", tmp_path / "whole", "--steps", 10, "--beams", 2)
    assert opened(tmp_path / "whole/model")[0].generation_config.num_beams == 2
    (tmp_path / "broken/model/model.safetensors").write_bytes(b"cut")
    assert "damaged" in cli("train", data, "--out", tmp_path / "broken", "--steps", 11).err

    tfpipe.train(data, tmp_path / "next", init_from=tmp_path / "whole", steps=1, learning_rate=1e-12)
    base, parent, child = (
        opened(it)[0].shared.weight for it in (t5, tmp_path / "whole/model", tmp_path / "next/model")
    )
    assert child.allclose(parent, atol=1e-9)
    assert not child.equal(base)


@on_torch
def test_a_stored_run_resumes_to_the_loss_of_an_unbroken_one(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    assert "step 6:  loss 2.736" in cli("train", "letters.jsonl", "--out", "fine_tuned", "--steps", 6).err


@pytest.mark.slow
@pytest.mark.skipif(BACKEND != "tensorflow", reason="the command chooses its backend")
def test_a_killed_run_on_a_stream_ends_with_the_weights_of_an_unbroken_one(t5, files, tmp_path):
    def start(name):
        flags = "--val", files[1], "--model", t5, "--steps", "40", "--checkpoint-every", "2"
        return subprocess.Popen(
            [sys.executable, "-m", "tfpipe", "train", files[0], *flags, "--out", tmp_path / name]
        )

    with start("broken") as process:
        while process.poll() is None and not any((tmp_path / "broken").glob("checkpoints/step_*1?.npz")):
            time.sleep(0.002)
        process.kill()
    assert [process.returncode, start("broken").wait(), start("whole").wait()] == [-signal.SIGKILL, 0, 0]
    np.testing.assert_equal(variables(tmp_path / "broken"), variables(tmp_path / "whole"))
    broken, whole = (
        (tmp_path / name / "model/model.safetensors").read_bytes() for name in ("broken", "whole")
    )
    assert broken == whole


@pytest.mark.skipif(BACKEND == "torch", reason="then it trains")
def test_training_in_a_program_with_another_backend_names_the_fix(t5, files, tmp_path):
    with pytest.raises(tfpipe.ConfigError, match="KERAS_BACKEND=torch"):
        tfpipe.train(files[0], tmp_path / "run", model=t5)


def test_a_predictor_leaves_a_model_in_training_as_it_was_and_follows_its_own_decoding():
    model, tokenizer = opened(STORED / "base")
    model.generation_config.update(min_length=4, max_length=4, num_beams=2, do_sample=True, temperature=9.0)
    summaries = tfpipe.Predictor(model.train(), tfpipe.TextToText(tokenizer, prefix="sum "))(["a b", "c"])
    assert summaries == generated(STORED / "base", ["a b", "c"], min_length=4, max_length=4, num_beams=2)
    assert model.training


def test_a_stored_run_opens():
    predictor = tfpipe.Predictor.load(STORED / "fine_tuned")
    assert predictor(["a b c"]) == generated(STORED / "fine_tuned/model", ["a b c"])


@pytest.mark.parametrize("beams", [1, 3])
def test_a_published_model_gives_the_text_of_generate_and_marks_cut_articles(beams):
    predictor = tfpipe.Predictor.load(f"hf:{STORED / 'base'}", beams=beams, max_length=5)
    room = predictor.task.max_enc_steps - 2  # The prefix, and the end.
    articles = ["a b c", "h", "a " * room, " ", "a " * (room + 1)]
    results = list(predictor.records(articles))
    assert [result["truncated"] for result in results] == [False] * 4 + [True]
    expected = generated(STORED / "base", articles[:3], max_length=6, num_beams=beams, min_length=2)
    assert [result["summary"] for result in results] == [*expected, "", expected[2]]
    ranked, nothing = predictor.n_best(["a b c", ""])
    assert (len(ranked), ranked[0].summary, nothing) == (beams, expected[0], [])
    assert 0 > ranked[0].score >= ranked[-1].score


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("summarize BASE --consensus", "--consensus is not for a pretrained model"),
        ("summarize BASE --html a.html", "--html is not for a pretrained model"),
        ("export BASE --out a", "Use `tfpipe serve`"),
        ("evaluate BASE", "Give some with --data"),
        ("train DATA --out a --model google-t5/t5-small", "Did you mean hf:google-t5/t5-small?"),
        ("summarize google-t5/t5-small", "write hf:google-t5/t5-small"),
        ("summarize hf:./gone", "no such folder"),
        ("train DATA --out a --prefix x", "--prefix is not for the pointer-generator"),
        pytest.param(
            "train DATA --out a --model BASE --hidden-dim 8", "not for a pretrained", marks=on_torch
        ),
    ],
)
def test_what_does_not_suit_the_model_is_refused(cli, command, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"BASE": STORED / "base", "DATA": STORED / "letters.jsonl"}
    assert message in cli(*(names.get(word, word) for word in command.split()), status=2).err


@pytest.mark.parametrize(
    ("lost", "message"), [("model.*", "does not load as a pretrained model"), ("tokenizer*", "tokenizer")]
)
def test_a_folder_that_lacks_a_part_is_refused(tmp_path, lost, message):
    folder = shutil.copytree(STORED / "base", tmp_path / "base", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(tfpipe.DataError, match=message):
        tfpipe.Predictor.load(folder)
