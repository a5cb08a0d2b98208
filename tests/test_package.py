import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tfpipe
from tests.support import make_vocab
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


def test_every_public_name_resolves():
    assert all(getattr(tfpipe, name) for name in tfpipe.__all__)
    assert not hasattr(tfpipe, "nothing")


def test_the_docs_list_each_port_as_declared(tmp_path):
    docs = (ROOT / "docs" / "pipeline.md").read_text("utf-8")
    letters = {"source": "S", "target": "T", "unknown": "U"}
    for port in ports_by_name(tfpipe.Summarize(make_vocab(tmp_path, "a"))).values():
        shape = ", ".join(["B", *(letters[axis] for axis in port.axes)])
        assert f"| `{port.name}` | [{shape}] | {port.dtype} | {port.description} |" in docs


@pytest.mark.slow
def test_the_wheel_runs_the_demo_from_elsewhere(tmp_path):
    python = [sys.executable, "-m"]
    subprocess.run([*python, "build", "--outdir", tmp_path / "dist", ROOT], check=True)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    site = tmp_path / "site"
    subprocess.run([*python, "pip", "install", "--no-deps", "--target", site, wheel], check=True)
    assert (site / "tfpipe" / "py.typed").exists()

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
