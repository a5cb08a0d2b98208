"""Training in real processes: killed, on several devices, and through servers."""

import itertools
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tfpipe
from tests.support import isolated, write_jsonl, write_shards
from tfpipe.api import prepare
from tfpipe.cli.demo_corpus import stories
from tfpipe.training.corpus.options import PrepareOptions

pytestmark = pytest.mark.slow
SCRIPTS = Path(__file__).parents[1] / "scripts"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    path = write_jsonl(folder / "a", itertools.islice(stories(seed=2), 300))
    prepare({"train": path}, folder / "data", PrepareOptions(val_share=0.1))
    return folder / "data"


@pytest.mark.parametrize("streamed", [False, True])
def test_a_run_that_is_killed_again_and_again_ends_like_an_unbroken_one(prepared, tmp_path, streamed):
    data = [prepared]
    if streamed:
        shards = write_shards(tmp_path / "shards", list(tfpipe.load(prepared)["train"]), 3, "GZIP")
        data = [shards, "--val", prepared / "val_00000.tfrecord"]

    def command(name):
        flags = ["--out", tmp_path / name, "--steps", "40", "--checkpoint-every", "2"]
        return [sys.executable, "-m", "tfpipe", "train", *data, *flags]

    def listing(pattern):
        return set((tmp_path / "broken" / "checkpoints").glob(pattern))

    chance, killed_in_a_save = random.Random(0), False
    for attempt in range(8):
        before, in_a_save = listing("*"), attempt > 0 and not killed_in_a_save
        number = signal.SIGTERM if attempt > 1 and killed_in_a_save else signal.SIGKILL
        with subprocess.Popen(command("broken")) as process:
            while len(listing("step*") - before) < 2 and process.poll() is None:
                time.sleep(0.002)
            while in_a_save and not listing(".*") and process.poll() is None:
                pass
            time.sleep(0 if in_a_save else chance.uniform(0, 0.4))
            process.send_signal(number)
        assert process.returncode == (143 if number == signal.SIGTERM else -signal.SIGKILL)
        killed_in_a_save |= bool(listing(".*"))
        if number == signal.SIGTERM:
            break
    assert killed_in_a_save

    outputs = [
        subprocess.check_output(command(name), text=True).replace(name, "") for name in ("broken", "whole")
    ]
    assert outputs[0] == outputs[1]
    broken, whole = (tfpipe.Predictor.load(tmp_path / name).model for name in ("broken", "whole"))
    assert whole.dropout.rate > 0
    for ours, expected in zip(broken.get_weights(), whole.get_weights(), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)
    assert not list(tmp_path.rglob("*.partial*"))


def test_two_replicas(prepared, tmp_path):
    subprocess.run([sys.executable, SCRIPTS / "two_replicas.py", prepared, tmp_path], check=True, timeout=900)


def test_two_machines(prepared, tmp_path):
    isolated(SCRIPTS / "two_machines.py", prepared, tmp_path)


def test_a_service(prepared, tmp_path):
    isolated(SCRIPTS / "service.py", prepared, tmp_path)
