import itertools
import json
import re
import shutil
import subprocess
import sys

import pytest

import tfpipe
from tests.support import pairs, tfpipe_process, write_bin, write_jsonl
from tfpipe.cli.demo_corpus import stories
from tfpipe.files.options import ReadOptions
from tfpipe.pairs.articles import from_files
from tfpipe.training.run import claimed

STEPS_IN_TENSORBOARD = """
import sys
from xprof.convert.raw_to_tool_data import xspace_to_tool_data
sys.stdout.buffer.write(xspace_to_tool_data(sys.argv[1:], "input_pipeline_analyzer", {})[0])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds `data`, and a `run` that was trained on it."""
    folder, newswire = tmp_path_factory.mktemp("cli"), stories(seed=1)
    for name in ("a", "b", "val", "test"):
        write_jsonl(folder / name, itertools.islice(newswire, 40))
    prepared = tfpipe_process(*"prepare --train a b --val val --test test --out data".split(" "), cwd=folder)  # noqa: SIM905
    assert (prepared.returncode, prepared.stderr) == (0, "")
    assert "train: 80 records" in prepared.stdout
    trained = tfpipe_process("train", "data", "--out", "run", "--steps", 4, cwd=folder)
    assert trained.returncode == 0, trained.stderr
    assert "Stopped at step 4." in trained.stdout
    progress = "Training", "Summarising", "Epoch"  # The second shows only on a busy machine.
    notes = [line for line in trained.stderr.splitlines() if not line.startswith(progress)]
    expected = "of the articles are cut", "80 records are few", "during warm-up, at step 4 of 200"
    assert all(part in note for part, note in zip(expected, notes, strict=True)), notes
    return folder


def test_the_run_folder(folder):
    assert {path.name for path in (folder / "run").iterdir()} == {
        "run.json",
        "vocab",
        "model.keras",
        "logs",
        "checkpoints",
    }
    assert {path.parent.name for path in (folder / "run").glob("logs/*/events.*")} == {
        "train",
        "validation",
        "lead-1",
        "fixed",
        "samples",
    }
    assert tfpipe.Predictor.load(folder / "run").task.max_enc_steps < 100


@pytest.mark.slow
def test_minutes_and_the_bucket_batcher_without_validation(cli, folder, tmp_path):
    cli("prepare", "--train", folder / "a", "--out", tmp_path / "data")
    output = cli(
        "train", tmp_path / "data", "--out", tmp_path / "run", "--minutes", 1e-6, "--batching", "bucket"
    )
    assert "Stopped at step 1." in output.out
    assert "no val split" in output.err
    assert (tmp_path / "run" / "model.keras").exists()


@pytest.mark.slow
def test_summarize_gives_a_line_for_each_article(cli, folder, tmp_path):
    articles = ["Zoë beat Xqz.", "", "Rumours of Abc had been going round."]
    expected = "".join(f"{summary}\n" for summary in tfpipe.Predictor.load(folder / "run")(articles))
    assert [bool(line) for line in expected.splitlines()] == [True, False, True]
    (tmp_path / "text").write_bytes("\r\n".join(articles).encode("utf-16"))
    write_jsonl(tmp_path / "records", [{"body": articles[0]}, {"other": "x"}, {"body": articles[2]}])
    assert cli("summarize", folder / "run", stdin="\n".join(articles).encode()).out == expected
    assert cli("summarize", folder / "run", tmp_path / "text").out == expected
    (tmp_path / "prose").write_text("Report, as promised, is here\nWe met, we ate, we left\n")
    assert len(list(from_files(str(tmp_path / "prose"), ReadOptions()))) == 2
    (tmp_path / "table").write_text("".join(f'{n},"{text}",x\n' for n, text in enumerate(articles)))
    assert cli("summarize", folder / "run", tmp_path / "table", "--source-field", 2).out == expected
    skipping = cli("summarize", folder / "run", tmp_path / "records", "--on-error", "skip")
    assert (skipping.out, "Skipped 1" in skipping.err) == (expected, True)
    assert "standard input, line 2" in cli("summarize", folder / "run", stdin=b"a\n\xff\n", status=2).err


def test_inspect(cli, tmp_path):
    (tmp_path / "vocab").write_text("a\nb\n")
    records = [*pairs(("a b xq a yy", "xq b yy zz"), ("a \x1b[2J", "b"), ("", "a")), {"article": "a"}]
    flags = ["--vocab", tmp_path / "vocab", "--tokenizer", "whitespace", "--max-enc-steps", 4]
    path = write_jsonl(tmp_path / "a", records)
    report = json.loads(cli("inspect", path, *flags, "--json").out)["splits"][str(path)]
    article, abstract = report.pop("article"), report.pop("abstract")
    assert "line 4" in report.pop("errors")[0]
    assert report == pytest.approx(
        {"records": 3, "empty": 1, "bad": 1, "measured": 2}
        | {"in_article": 2 / 5, "unknown_copyable": 1 / 3, "padding": 1 - 13 / 18}
    )
    assert (article["percentiles"]["max"], article["truncated"], article["unknown"]) == (5, 0.5, 2 / 6)
    assert (abstract["unknown"], sum(count for _, count in abstract["histogram"])) == (3 / 5, 2)
    shown = cli("inspect", write_jsonl(path, records[1:2]), *flags).out
    assert "a __\\u001b[2J__" in shown


@pytest.mark.parametrize(
    ("path", "warnings"), [("aeslc/dev.jsonl.gz", ["is cased", "looks raw"]), ("cnndm/val_013.bin", [])]
)
@pytest.mark.slow
def test_inspect_warns_of_text_that_does_not_match_its_vocabulary(cli, data, path, warnings):
    output = cli("inspect", data / path, "--vocab", data / "cnndm/vocab", "--tokenizer", "whitespace")
    assert re.findall("Warning: The text (\\w+ \\w+)", output.err) == warnings


@pytest.mark.slow
def test_a_tokenizers_file_travels_with_the_data_and_the_run(cli, folder, tmp_path):
    pieces = tmp_path / "pieces"
    pieces.write_text("\n".join(f"{letter}\n##{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"))
    cli("prepare", "--train", folder / "a", "--tokenizer", f"wordpiece:{pieces}", "--out", tmp_path / "data")
    pieces.unlink()
    cli("train", tmp_path / "data", "--out", tmp_path / "run", "--steps", 1)
    shutil.rmtree(tmp_path / "data")
    assert tfpipe.Predictor.load(tmp_path / "run").task.vocab.tokenizer == "wordpiece"
    assert "##" not in cli("summarize", tmp_path / "run", stdin=b"Some words.").out


@pytest.mark.slow
def test_profile(cli, folder, tmp_path):
    result = json.loads(cli("profile", folder / "data", "--logdir", tmp_path, "--steps", 3, "--json").out)
    assert 0 < result["input_wait_fraction"] < 1
    assert {"unpack", "extend_ids"} <= result["stage_seconds"].keys()
    (profile,) = tmp_path.glob("plugins/profile/*/*.xplane.pb")
    analysis = subprocess.check_output([sys.executable, "-c", STEPS_IN_TENSORBOARD, profile], text=True)
    assert len(json.loads(analysis)[1]["rows"]) > 1


def test_evaluate(cli, folder):
    result = json.loads(cli("evaluate", folder / "run", "--limit", 5, "--json").out)
    assert result["records"] == 5
    assert result.keys() > result["lead"].keys() == {"rouge1", "rouge2", "rougeL", "rougeLsum"}
    assert result["lead"]["rouge1"] > 1


@pytest.mark.slow
def test_evaluate_takes_the_best_of_several_references(cli, folder, tmp_path):
    article = "Rumours of Abc had been going round."
    (summary,) = tfpipe.Predictor.load(folder / "run")([article])
    path = write_jsonl(tmp_path / "a", [{"text": article, "one": "qqq", "two": summary}])
    flags = "evaluate", folder / "run", "--data", path, "--json", "--target-field", "one"
    assert json.loads(cli(*flags).out)["rouge1"] == 0
    assert json.loads(cli(*flags, "--target-field", "two").out)["rouge1"] == 100


def test_score(cli, tmp_path):
    path = write_jsonl(tmp_path / "a", [{"r": "cats run\ndogs sit", "p": "dog sits\ncat runs"}])
    result = json.loads(cli("score", path, "--reference-field", "r", "--prediction-field", "p", "--json").out)
    assert result.pop("intervals")["rougeL"] == [50, 50]
    assert result == pytest.approx(
        {"rouge1": 100, "rouge2": 200 / 3, "rougeL": 50, "rougeLsum": 100, "records": 1}
    )


def test_score_takes_the_best_of_several_reference_fields(cli, tmp_path):
    path = write_jsonl(tmp_path / "a", [{"a": "x", "b": "y", "p": guess} for guess in "xyzz"])
    fields = "--reference-field", "a", "--reference-field", "b", "--prediction-field", "p"
    assert json.loads(cli("score", path, *fields, "--json").out)["rouge1"] == 50


def test_cat_keeps_text_exact_and_harmless(cli, tmp_path):
    records = pairs(("é \x1b[31m \x9b \u2028 [bold]", "b"))
    output = cli("cat", write_jsonl(tmp_path / "a", records)).out
    assert output.removesuffix("\n").isprintable()
    assert [json.loads(output)] == records


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("prepare --train missing --out new", "missing: there is no such file"),
        ("prepare --train a --out data", "data exists"),
        ("prepare --train a --out a/new", "a is a file"),
        ("prepare --train a --out new --target-field nope", "a, line 1: it has no field 'nope'"),
        ("prepare --train a --out new --vocab-size 0", "--vocab-size must be"),
        ("prepare --train a --out new --val b --val-share 0.1", "Pass one of them"),
        ("prepare --train a --out new --test-share 10", "less than 1"),
        ("prepare --train a --out new --tokenizer bpe", "sentencepiece:FILE"),
        ("inspect data --tokenizer chars", "has its own"),
        ("train nowhere --out new", "nowhere: there is no such file or folder"),
        ("train data --out data", "data exists"),
        ("train data --out run --steps 9 --seed 1", "seed was 0, and is now 1"),
        ("train data --out run --steps 3", "already taken 4 steps"),
        ("prepare --train a --out new --tset b", "no option --tset. Did you mean --test"),
        ("train data --out new --steps 0", "--steps must be"),
        ("train data --out new --minutes nan", "--minutes must be"),
        ("train data --out new --preset huge", "--preset"),
        ("summarize data", "no run.json"),
        ("evaluate run --split dev", "no 'dev' split"),
    ],
)
def test_mistakes(cli, folder, monkeypatch, command, message):
    monkeypatch.chdir(folder)
    output = cli(*command.split(), status=2)
    assert message in output.err
    assert not output.out
    assert not (folder / "new").exists()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("run.json", "beams", "beam"), ("run.json", "max_enc", "max"), ("vocab", "\n", " ")],
)
@pytest.mark.filterwarnings("ignore")
def test_an_edited_run_names_the_file(cli, folder, tmp_path, name, old, new):
    path = shutil.copytree(folder / "run", tmp_path / "run") / name
    path.write_text(path.read_text().replace(old, new, 1))
    assert f"Error: {path}: " in cli("summarize", path.parent, status=2).err


def test_a_finished_run_stays_as_it_is_and_one_in_use_is_refused(cli, folder):
    before = (folder / "run" / "model.keras").read_bytes()
    assert "reached its limit" in cli("train", folder / "data", "--out", folder / "run", "--steps", 4).err
    with claimed(folder / "run"):
        assert "Another job" in cli("train", folder / "data", "--out", folder / "run", status=2).err
    assert (folder / "run" / "model.keras").read_bytes() == before


@pytest.mark.slow
def test_with_no_limit_it_stops_when_validation_stalls(cli, tmp_path):
    write_jsonl(tmp_path / "train", pairs(("a b", "a a a")) * 32)
    write_jsonl(tmp_path / "val", pairs(("a b", "c d e f g h")))
    splits = "--train", tmp_path / "train", "--val", tmp_path / "val", "--keep-duplicates"
    cli("prepare", *splits, "--out", tmp_path / "data")
    output = cli("train", tmp_path / "data", "--out", tmp_path / "run").out
    stopped, best = map(int, re.search(r"step (\d+).*epoch (\d+)", output).groups())
    assert stopped == best + 3


@pytest.mark.slow
def test_a_damaged_model_is_two_lines_and_no_noise(folder, tmp_path):
    model = shutil.copytree(folder / "run", tmp_path / "run") / "model.keras"
    model.write_bytes(model.read_bytes()[:1000])
    result = tfpipe_process("evaluate", model.parent)
    assert result.returncode == 2
    assert result.stderr == f"Error: {model}: it is cut short or damaged.\nCopy the file again.\n"


@pytest.mark.slow
def test_the_papers_model_trains_at_full_size(cli, data, tmp_path):
    (folder := tmp_path / "data").mkdir()
    for name in ("train_000.bin", "vocab"):
        shutil.copy(data / "cnndm" / name, folder)
    write_bin(folder / "val.bin", itertools.islice(tfpipe.read(data / "cnndm" / "val_013.bin"), 4))
    cli("train", folder, "--preset", "paper", "--steps", 2, "--out", tmp_path / "run")
    assert tfpipe.Predictor.load(tmp_path / "run").model.count_params() == 21_500_753


@pytest.mark.slow
def test_score_gives_the_known_figures_of_the_papers_output(cli, data):
    fields = "--reference-field", "reference", "--prediction-field", "pointer-gen-cov"
    result = json.loads(cli("score", data / "see2017_outputs/test_output.jsonl.gz", *fields, "--json").out)
    for name, known in {"rouge1": 39.26, "rouge2": 17.23, "rougeL": 26.78, "rougeLsum": 36.17}.items():
        low, high = result["intervals"][name]
        assert result[name] == pytest.approx(known, abs=0.05)
        assert low < known < high < low + 0.6
