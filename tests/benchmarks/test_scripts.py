import importlib
import json
import os
import sys
from pathlib import Path

import pytest

from tests.support import GPT

pytestmark = pytest.mark.slow

ONCE = "--rounds", 1, "--seconds", 0.01


@pytest.fixture
def report(monkeypatch, capsys):
    """Runs a benchmark in this process, and gives what it prints."""

    def run(name, *flags):
        monkeypatch.setenv("TFPIPE_CACHE", os.environ["TFPIPE_CACHE"])  # Some choose their own.
        monkeypatch.setattr(sys, "argv", [name, *map(str, flags)])
        try:
            importlib.import_module(f"benchmarks.{name}").main()
        except SystemExit as exit:
            if exit.code:
                raise
        return json.loads(capsys.readouterr().out)

    return run


def test_the_gpu_check_passes_every_mode(report):
    figures = report("gpu_check", "--allow-cpu")
    assert len(figures["relative_loss_error"]) == len(figures["relative_gradient_error"]) == 5
    assert (figures["passed"], figures["same_summaries"]) == (True, 1)
    assert 0 <= figures["input_wait_fraction"] < 1


def test_the_benchmark_of_backends_runs(report, data):
    figures = report("backends", data / "cnndm", "--backends", "torch", "--models", "small", "--rounds", 1)
    assert figures.keys() == {"small step", "small search"}
    for job in figures.values():
        assert job["torch"]["seconds"] > 0
        assert job["torch"]["speed"] == 1  # Against itself.
        assert 100 < job["torch"]["peak_megabytes"] < 10_000


def test_the_textbook_search_gives_our_summaries(report, data):
    run, articles = Path(__file__).parents[1] / "stored" / "v3" / "run", data / "aeslc" / "dev.jsonl.gz"
    assert report("decoding", run, articles, "--articles", 20, "--rounds", 1)["same_summaries"] == 1


def test_the_server_gives_the_text_of_summarize_to_many_clients_and_after_bad_requests(report, data):
    run, articles = Path(__file__).parents[1] / "stored" / "v3" / "run", data / "aeslc" / "dev.jsonl.gz"
    figures = report("serving", run, articles, "--articles", 20, "--rounds", 1)
    assert (figures["same_as_summarize"], figures["bad_requests_refused"]) == (1, 200)
    assert figures["same_afterwards"]


def speeds(figures):
    return {name: each["examples_per_second"]["median"] for name, each in figures.items()}


def test_the_throughput_benchmark_runs(report, tmp_path):
    figures = report("throughput", "--examples", 64, "--only", "tight*", "--plot", tmp_path / "a.svg", *ONCE)
    assert 0 < figures["tight Python loop"]["padding"]["median"] < 0.5
    assert "tight Python loop" in (tmp_path / "a.svg").read_text()


def test_the_numpy_loop_gives_our_batches(report, data):
    flags = "--eod-id", 4999, "--copies", 1, "--peers", "megatron", "--workers", 0
    found = speeds(report("language_model", data / GPT, *flags, *ONCE))
    assert found.keys() > {"NumPy loop", "tfpipe", "tfpipe, from_config", "megatron, 0 workers"}
    assert min(found.values()) > 0


def test_the_streaming_benchmark_runs(report, data):
    flags = "--megabytes", 2, "--tiny-shards", 50, "--only", "plain", "tiny"
    figures = report("streaming", data / "cnndm", *flags, *ONCE)
    assert 90 < figures["tiny shards"]["records"] <= 100
    assert [each["rows_in_a_batch"]["max"] for each in figures["plain"].values()] == pytest.approx(
        [16] * 4, 0.1
    )
    assert 100 < figures["plain"]["stream"]["peak_megabytes"]["median"] < 10_000


def test_the_benchmark_of_files_runs(report, data, gpt2):
    flags = "--megabytes", 8, "--workers", 0, "--only", "tokens", "padding"
    figures = report("files", data / "cnndm", data / "sft" / "samsum.jsonl", gpt2, *flags, *ONCE)
    assert speeds(figures["samples"])["datasets, 0 workers"] > 0
    assert figures["padding"]["stream, 1024"] == pytest.approx(figures["padding"]["read, 1024"], abs=0.02)


def test_the_plain_first_epoch_has_as_many_tokens_as_ours(report, data, pretrained):
    pretrained("google-t5/t5-small")
    figures = report("start", data / "cnndm", "--megabytes", 1, "--rounds", 1, "--only", "first-epoch")
    assert figures["first epoch"]["tokens"] == figures["first epoch, plain loop"]["tokens"] > 0


def test_the_scaling_benchmark_runs(report, data):
    figures = report("scaling", data / "cnndm" / "val_013.bin", "--megabytes", 0.5, "--rounds", 1)
    (first_batch,) = figures["0.5"]["first_batch_seconds"]
    assert first_batch > 0
    for job in ("prepare", "epoch"):
        assert figures["0.5"][job]["seconds"] > 0
        assert 100 < figures["0.5"][job]["peak_megabytes"] < 10_000


def test_the_collator_gives_our_examples_with_more_padding(report, data, pretrained):
    pretrained("google-t5/t5-small")
    padding = report("pretrained", data / "aeslc" / "dev.jsonl.gz", "--workers", 0, *ONCE)["padding"]
    assert padding["tfpipe"] < padding["datasets"]
