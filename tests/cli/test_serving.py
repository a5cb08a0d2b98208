"""A model of real e-mail, exported, and shown in a browser."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import tfpipe
from tests.support import write_jsonl
from tfpipe.api import prepare
from tfpipe.training.corpus.options import PrepareOptions

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfpipe.DataWarning")]

SERVE = """
import json, sys
sys.modules["tfpipe"] = None
import tensorflow as tf, tensorflow_text
loaded = tf.saved_model.load(sys.argv[1])
results = loaded.signatures["serving_default"](text=tf.constant(json.load(sys.stdin)))
print(json.dumps([[it.decode() for it in results["summary"].numpy()], results["truncated"].numpy().tolist()]))
"""


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    prepare({"train": data / "aeslc/dev.jsonl.gz"}, folder / "data", PrepareOptions())
    tfpipe.train(folder / "data", folder / "run", steps=60, max_enc_steps=60, warmup_steps=20)
    return folder / "run"


def test_an_export_needs_neither_tfpipe_nor_the_run(cli, data, run, tmp_path):
    mail = [record["article"] for record in tfpipe.read(data / "aeslc/test.jsonl.gz")]
    chinese = tfpipe.read(data / "formats/csl_chinese.tsv", source_field=2, target_field=3)
    articles = [*mail[:190], *(chinese[number]["article"] for number in range(10)), "", "Zoë à Köln"]
    copy = shutil.copytree(run, tmp_path / "run")
    expected = cli(
        "summarize", copy, write_jsonl(tmp_path / "a", ({"article": text} for text in articles))
    ).out
    cli("export", copy, "--out", tmp_path / "export")
    shutil.rmtree(copy)
    served = subprocess.check_output(
        [sys.executable, "-c", SERVE, tmp_path / "export"], input=json.dumps(articles).encode()
    )
    summaries, truncated = json.loads(served)
    assert summaries == expected.split("\n")[:-1]
    assert len(set(summaries)) > 100
    assert all(is_cut for text, is_cut in zip(articles, truncated, strict=True) if len(text.split()) > 60)
    assert truncated[-2:] == [False, False]
    assert not expected.isascii()


def test_a_maximum_length_lowers_the_runs_minimum(cli, run):
    assert (
        len(cli("summarize", run, "--max-length", 1, "--tokens", stdin=b"Gas contract today").out.split())
        == 1
    )


def test_n_best(cli, run):
    lines = cli(
        "summarize", run, "--n-best", 3, stdin=b"Please review the gas contract today.\n\n"
    ).out.splitlines()
    first, empty = (json.loads(line)["summaries"] for line in lines)
    assert (len({each["summary"] for each in first}), empty) == (3, [])
    assert first == sorted(first, key=lambda each: -each["score"])


@pytest.fixture
def browser():
    if not (driver := shutil.which("chromedriver")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs Chromium and chromedriver")
    options = webdriver.ChromeOptions()
    flags = ["--headless", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):  # It refuses to start as root otherwise.
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def test_the_page_shows_attention_and_keeps_text_as_text(cli, run, browser, tmp_path):
    articles = (
        "Xqzt Wvvk Zzyq Qqpl\n\n<script>document.title='x'</script> <img src=x onerror=alert(1)> &amp;\n"
    )
    summaries = cli("summarize", run, "--html", tmp_path / "a.html", stdin=articles.encode()).out.splitlines()
    browser.get((tmp_path / "a.html").as_uri())
    first, _, marked_up = browser.find_elements(By.TAG_NAME, "section")
    assert first.find_element(By.TAG_NAME, "h2").text == summaries[0]
    assert not first.find_elements(By.CSS_SELECTOR, ".article [title]")
    webdriver.ActionChains(browser).move_to_element(first.find_element(By.CLASS_NAME, "unknown")).perform()
    shares = [
        span.get_attribute("title") for span in first.find_elements(By.CSS_SELECTOR, ".article [title]")
    ]
    assert sum(int(share.partition("%")[0]) for share in shares) == pytest.approx(100, abs=2)
    assert "Copying gave this word 100%" in first.find_element(By.CLASS_NAME, "figures").text
    assert "<script>" in marked_up.find_element(By.CLASS_NAME, "article").text
    assert not browser.find_elements(By.CSS_SELECTOR, "main script, img")
