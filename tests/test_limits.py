"""Each limit refuses what is past it, by name, and takes what is below it."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

import tfpipe
from tests.support import pairs, scanned, write_jsonl
from tfpipe.core import limits
from tfpipe.files import json_cursor, json_text

ROOT = Path(__file__).parents[1]
RUN = ROOT / "tests/stored/v3/run"


def test_a_word(tmp_path):
    longest = "x" * limits.MAX_WORD_CHARACTERS
    assert len(scanned(write_jsonl(tmp_path / "a", pairs((f"a {longest} b", "c"))))) == 1
    with pytest.raises(tfpipe.DataError, match="line 1: it has a word longer than the limit"):
        scanned(write_jsonl(tmp_path / "a", pairs((f"a x{longest} b", "c"))))


def test_columns(tmp_path):
    def table(columns):
        names = ["article", "summary", *(f"c{number}" for number in range(columns - 2))]
        (tmp_path / "a.csv").write_text(f"{','.join(names)}\na,b{',1' * (columns - 2)}\n")
        return tmp_path / "a.csv"

    assert scanned(table(20_000)) == pairs("ab")
    with pytest.raises(tfpipe.DataError, match="limit of 250,000"):
        scanned(table(limits.MAX_COLUMNS + 1))


@pytest.mark.parametrize("start", ["article,summary\na,b\n", '{"article": "a", "summary": "b"}\n' * 2])
@pytest.mark.slow_after_first
def test_blank_lines(tmp_path, start):
    (tmp_path / "a").write_bytes(gzip.compress((start + "\n" * 2 * limits.MAX_BLANK_LINES).encode()))
    with pytest.raises(tfpipe.DataError, match="limit"):
        scanned(tmp_path / "a")


@pytest.mark.parametrize("layout", ["{}\n{}\n", "[{},\n{}]"])
def test_json_values_count_but_commas_in_prose_do_not(tmp_path, monkeypatch, layout):
    for module in (json_cursor, json_text):
        monkeypatch.setattr(module, "MAX_JSON_VALUES", 1000)
    prose = json.dumps({"article": 'a, ["b\\' * 2000, "summary": "c"})
    (tmp_path / "a").write_text(layout.format(prose, prose))
    assert len(scanned(tmp_path / "a")) == 2
    for item in ([], "", 1):
        nested = json.dumps({"article": "a", "summary": "c", "unused": [item] * 1100})
        (tmp_path / "a").write_text(layout.format(prose, nested))
        with pytest.raises(tfpipe.DataError, match="2: it has more values than the limit"):
            scanned(tmp_path / "a")


def test_a_huge_article_is_summarised_as_its_start_is():
    start, predictor = "The harbour ferry will run from Monday. " * 200, tfpipe.Predictor.load(RUN)
    short, long = predictor([start, start * 1000])
    assert short == long != ""


def test_no_text_turns_the_terminal_round(tmp_path, cli):
    path = write_jsonl(tmp_path / "a\u202e", pairs(("a\u202eb\u2066", "c")))
    printed = cli("cat", path).out
    assert printed.isascii()
    assert json.loads(printed)["article"] == "a\u202eb\u2066"
    assert "a\\u202e" in cli("cat", path, "--source-field", "none", status=2).err


@pytest.mark.slow
def test_the_benchmark_runs():
    command = [sys.executable, "-m", "benchmarks.limits", "word"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
