import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tfpipe
from tests.support import jack, make_vocab
from tfpipe.loader.padding import ports_by_name

ROOT = Path(__file__).parents[1]


def test_import_and_help_do_not_load_tensorflow():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tfpipe", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "summarize" in result.stdout
    assert "tfpipe.cli" in result.stderr
    assert "tensorflow" not in result.stderr


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("cat a.csv", 0),
        ("cache", 0),
        ("prepare --task lm --tokenizer bytes --train a.csv --source-field article --out prepared", 0),
        ("bench none", 2),
        ("score a.csv --reference-field abstract --prediction-field article", 0),
        ("summarize none", 2),
        ("summarize RUN none.txt", 2),
        ("evaluate RUN --data none", 2),
        ("export RUN --out a.csv", 2),
        ("answer none --question Why", 2),
        ("upgrade none", 2),
        ("profile none --logdir logs", 2),
        ("train none --out run", 2),
        ("train a.csv --out a.csv", 2),
        ("train a.csv --out run --epochs -1", 2),
        ("train a.csv --out run --val none", 2),
        ("train a.csv --out run --init-from none", 2),
        ("prepare --train a.csv --val none --out prepared", 2),
        ("prepare --train a.csv --vocab none --out prepared", 2),
        ("prepare --train a.csv --out .", 2),
    ],
)
def test_light_commands_and_mistakes_do_not_load_tensorflow(tmp_path, command, status):
    (tmp_path / "a.csv").write_text("article,abstract\nThe cat sat on the mat all day.,A cat sat.\n")
    words = [ROOT / "tests/stored/v3/run" if word == "RUN" else word for word in command.split()]
    python = [sys.executable, "-X", "importtime", "-m", "tfpipe"]
    result = subprocess.run([*python, *words], capture_output=True, text=True, cwd=tmp_path, check=False)
    assert result.returncode == status
    assert "tfpipe.cli" in result.stderr
    assert "tensorflow" not in result.stderr.lower()


def test_every_public_name_resolves():
    assert all(getattr(tfpipe, name) for name in tfpipe.__all__)
    assert not hasattr(tfpipe, "nothing")


@pytest.mark.parametrize(
    "kind", ["pipeline", "language-models", "instruct", "pretrained", "packed", "questions", "words"]
)
@pytest.mark.slow_after_first
def test_ports_are_what_the_batches_hold_and_what_the_docs_list(tmp_path, kind):
    source = tfpipe.read([("a b", "c")])
    if kind == "pipeline":
        task = tfpipe.Summarize(make_vocab(tmp_path, "a"))
    elif kind == "instruct":
        task = tfpipe.Instruct("bytes", 8, create_attention_mask=True)
    elif kind in ("pretrained", "packed"):
        task = tfpipe.TextToText("bytes", pack=kind == "packed")
    elif kind == "language-models":
        source = tfpipe.read(tfpipe.write_indexed([[1, 2, 3]], tmp_path / "a")[0])
        task = tfpipe.LanguageModel(2, create_attention_mask=True)
    else:
        question = {"question": "q", "candidates": "a", "answers": {"span": [0, 1]}}
        source = tfpipe.read(jack(tmp_path / "a", {"support": "a", "questions": question}))
        task = tfpipe.MultipleChoice.from_data(source, whole_vocab=kind == "words")
    specs = tfpipe.Loader(source, task, batch_size=1, keep_text=kind == "pipeline").dataset().element_spec
    assert {name: (spec.dtype.name, spec.shape.rank - 1) for name, spec in specs.items()} == {
        name: (port.dtype, len(port.axes)) for name, port in ports_by_name(task).items()
    }
    docs = (ROOT / "docs/reference/batches.md").read_text("utf-8")
    for port in task.ports:
        assert f"| `{port.name}` | {port.layout} | {port.description} |" in docs


def installed(package, site):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package], check=True
    )
    return {path.relative_to(site) for path in site.rglob("*") if "dist-info" not in str(path)}


@pytest.mark.slow
def test_an_installed_package_runs_the_demo_from_elsewhere_even_without_the_other_tasks(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT], check=True)
    files = installed(*(tmp_path / "dist").glob("*.whl"), site := tmp_path / "site")
    assert {Path("tfpipe", name) for name in ("py.typed", "__init__.pyi", "summarize/page.html")} <= files
    if (ROOT / ".git").exists():
        assert installed(f"git+{ROOT.as_uri()}", tmp_path / "from git") == files
    for folder in ("qa", "megatron"):
        shutil.rmtree(site / "tfpipe" / folder)
    api = site / "tfpipe" / "api.py"
    api.write_text(re.sub(r".*(QuestionHandler|TokenHandler).*\n", "", api.read_text("utf-8")), "utf-8")

    result = subprocess.run(
        [site / "bin" / "tfpipe", "demo", "--out", "demo"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
        check=True,
    )
    copied, names = map(int, re.search(r"Unseen names copied: (\d+) of (\d+)", result.stdout).groups())
    assert names > 300
    assert copied >= 0.9 * names
    assert re.search(r"Summary .*\[\w+\]", result.stdout)
    assert (tmp_path / "demo" / "run" / "model.keras").exists()
