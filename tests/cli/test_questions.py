import json

import pytest

import tfpipe
from tests.support import jack, tfpipe_process

pytestmark = pytest.mark.filterwarnings("ignore:.*duplicates")


def trained(cli, path, folder, *flags):
    cli(
        "prepare",
        "--task",
        "qa",
        "--train",
        path,
        "--test",
        path,
        "--out",
        folder / "data",
        "--force",
        "--keep-duplicates",
    )
    cli("train", folder / "data", "--out", folder / "run", *flags)
    return json.loads(cli("evaluate", folder / "run", "--json").out)


def test_prepare_inspect_train_evaluate_and_answer(cli, tmp_path):
    labelled = [("good", "yes"), ("bad", "no")] * 16
    path = jack(tmp_path / "a", *({"questions": {"question": q, "answers": a}} for q, a in labelled))
    assert json.loads(cli("inspect", path, "--json").out)[str(path)]["questions"] == 32
    assert json.loads(cli("cat", path).out.splitlines()[1])["question"] == "bad"
    scores = trained(
        cli, path, tmp_path, "--model", "bow", "--steps", 30, "--batch-size", 1, "--learning-rate", 0.03
    )
    assert (scores["accuracy"], scores["macro_f1"]) == (100, 100)
    assert cli("answer", tmp_path / "run", "--question", "Bad").out == "no\n"
    top = cli("answer", tmp_path / "run", "--question", "Bad", "--top-k", 2).out.split()
    assert (top[1::2], sum(map(float, top[::2]))) == (["no", "yes"], pytest.approx(1, abs=1e-3))
    for command, message in [
        ("train data --out new --clip-norm 1 --clip-value 1", "Give one of them"),
        ("summarize run", "Use `tfpipe answer`"),
        ("evaluate run --beams 2", "--beams is not for"),
        ("train data --out new --model span", "needs answer_spans"),
        ("train data --out new --model pointer-generator", "prepared for answers"),
        ("prepare --train a --out new --tokenizer chars", "--tokenizer is not for"),
    ]:
        paths = (tmp_path / word if word in ("run", "data", "new", "a") else word for word in command.split())
        assert message in cli(*paths, status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bow", "conditional", "attentive"])
@pytest.mark.parametrize("name", ["SNLI.snippet.jtr_v1", "MCTest.snippet.jtr", "CBT.snippet.jtr"])
def test_each_reader_learns_each_data_set(cli, data, tmp_path, name, model):
    flags = "--model", model, "--hidden-dim", 16, "--steps", 30, "--learning-rate", 0.02, "--dropout", 0
    assert trained(cli, data / f"jack/{name}.json", tmp_path, *flags)["accuracy"] >= 70


@pytest.mark.slow
def test_the_span_reader_learns_by_heart_and_answers_in_a_new_process(cli, data, tmp_path):
    path = data / "jack/SQuAD.snippet.jtr.json"
    scores = trained(cli, path, tmp_path, "--model", "span", "--steps", 120)
    assert (scores["exact_match"], scores["f1"]) == (100, 100)
    record = tfpipe.read(path)[0]
    result = tfpipe_process(
        "answer", tmp_path / "run", "--question", record["question"], "--support", *record["support"]
    )
    assert (result.stdout, result.stderr) == (record["answers"][0]["text"] + "\n", "Answered on the CPU.\n")


@pytest.mark.slow
def test_word_by_word_attention_over_highway_layers_learns_to_choose_among_all_words(cli, data, tmp_path):
    flags = "--model word-by-word --highway 1 --whole-vocab --hidden-dim 16 --steps 30 --learning-rate 0.02"
    assert trained(cli, data / "jack/CBT.snippet.jtr.json", tmp_path, *flags.split())["accuracy"] == 100
