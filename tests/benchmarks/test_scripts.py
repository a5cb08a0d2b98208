import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import GPT

pytestmark = pytest.mark.slow


def report(name, *flags):
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, flags)]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def test_the_gpu_check_passes_every_mode():
    figures = report("gpu_check", "--allow-cpu")
    assert len(figures["relative_loss_error"]) == len(figures["relative_gradient_error"]) == 5
    assert figures["same_summaries"] == 1
    assert 0 <= figures["input_wait_fraction"] < 1


def test_the_benchmark_of_backends_runs(data):
    figures = report("backends", data / "cnndm", "--backends", "torch", "--models", "small", "--rounds", 1)
    assert figures.keys() == {"small step", "small search"}


def test_the_textbook_search_gives_our_summaries(data):
    run, articles = Path(__file__).parents[1] / "stored" / "v3" / "run", data / "aeslc" / "dev.jsonl.gz"
    assert report("decoding", run, articles, "--articles", 20, "--rounds", 1)["same_summaries"] == 1


def test_the_numpy_loop_gives_our_batches(data):
    flags = "--eod-id", 4999, "--batches", 10, "--rounds", 1
    speeds = report("language_model", data / GPT, *flags, "--megatron")["tokens_per_second"]
    assert speeds.keys() == {"numpy", "tfpipe", "from_config", "megatron"}


def test_the_streaming_benchmark_runs(data):
    figures = report("streaming", data / "cnndm", "--copies", 2, "--examples", 2048, "--rounds", 1)
    assert figures["examples_per_second_at_16"].keys() == {"read", "stream", "ratio"}


def test_the_scaling_benchmark_runs(data):
    figures = report("scaling", data / "cnndm" / "val_013.bin", "--megabytes", 0.5, "--rounds", 1)
    assert figures["0.5"].keys() == {"prepare", "epoch", "first_batch_seconds"}


def test_the_collator_gives_our_examples_with_more_padding(data, pretrained):
    pretrained("google-t5/t5-small")
    padding = report("pretrained", data / "aeslc" / "dev.jsonl.gz", "--batches", 10, "--rounds", 1)["padding"]
    assert padding["tfpipe"] == min(padding.values())
