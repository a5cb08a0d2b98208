import importlib
import json
import sys
from pathlib import Path

import pytest

from tests.support import GPT

pytestmark = pytest.mark.slow


@pytest.fixture
def report(monkeypatch, capsys):
    """Runs a benchmark in this process, and gives what it prints."""

    def run(name, *flags):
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


def test_the_numpy_loop_gives_our_batches(report, data):
    flags = "--eod-id", 4999, "--batches", 10, "--rounds", 1
    figures = report("language_model", data / GPT, *flags, "--megatron")
    speeds = {name: only for name, (only,) in figures["tokens_per_second"].items()}
    assert speeds.keys() == {"numpy", "tfpipe", "from_config", "megatron"}
    assert figures["medians"] == speeds
    assert figures["speed"] == speeds["tfpipe"] / speeds["numpy"] > 0


def test_the_streaming_benchmark_runs(report, data):
    flags = "--megabytes", 2, "--examples", 256, "--rounds", 1, "--tiny-shards", 50, "--only", "plain", "tiny"
    figures = report("streaming", data / "cnndm", *flags)
    assert 90 < figures["tiny shards"]["records"] <= 100
    resumed, start = (
        figures["plain"][side]["first_batch_seconds"] for side in ("resumed near the end", "stream")
    )
    assert resumed["ratio"] == resumed["median"] / start["median"] > 0
    assert 100 < figures["plain"]["stream"]["peak_megabytes"]["median"] < 10_000


def test_the_benchmark_of_files_runs(report, data, gpt2):
    flags = "--megabytes", 8, "--tokens", 50_000, "--workers", 0, "--rounds", 1, "--only", "tokens", "padding"
    figures = report("files", data / "cnndm", data / "sft" / "samsum.jsonl", gpt2, *flags)
    assert figures["tokens"]["datasets, 0 workers"]["tokens_per_second"]["ratio"] > 0
    assert figures["padding"]["stream, 1024"] == pytest.approx(figures["padding"]["read, 1024"], abs=0.02)


def test_the_scaling_benchmark_runs(report, data):
    figures = report("scaling", data / "cnndm" / "val_013.bin", "--megabytes", 0.5, "--rounds", 1)
    (first_batch,) = figures["0.5"]["first_batch_seconds"]
    assert first_batch > 0
    for job in ("prepare", "epoch"):
        assert figures["0.5"][job]["seconds"] > 0
        assert 100 < figures["0.5"][job]["peak_megabytes"] < 10_000


def test_the_collator_gives_our_examples_with_more_padding(report, data, pretrained):
    pretrained("google-t5/t5-small")
    padding = report("pretrained", data / "aeslc" / "dev.jsonl.gz", "--batches", 10, "--rounds", 1)["padding"]
    assert padding["tfpipe"] == min(padding.values())
