"""Training in real processes: killed, on several devices, and through servers."""

import itertools
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tfpipe
from tests.support import isolated, numbered, write_jsonl, write_shards, write_tfrecord
from tfpipe.api import prepare
from tfpipe.cli.demo_corpus import stories
from tfpipe.training.checkpoints import Checkpoints
from tfpipe.training.corpus.options import PrepareOptions

pytestmark = pytest.mark.slow
SCRIPTS = Path(__file__).parents[1] / "scripts"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    path = write_jsonl(folder / "a", itertools.islice(stories(seed=2), 300))
    prepare({"train": path}, folder / "data", PrepareOptions(val_share=0.1))
    return folder / "data"


class Runs:
    """A run that is stopped by signals, and the same one unbroken."""

    def __init__(self, folder, *data):
        self.folder, self.arguments = (
            folder,
            ["train", *data, "--steps", "30", "--checkpoint-every", "2", "--out"],
        )

    def listing(self, pattern):
        return set((self.folder / "broken" / "checkpoints").glob(pattern))

    def stop(self, number, in_a_save=False, delay=0):
        before = self.listing("*")
        with subprocess.Popen(
            [sys.executable, "-m", "tfpipe", *self.arguments, self.folder / "broken"]
        ) as process:
            while len(self.listing("step*") - before) < 2 and process.poll() is None:
                time.sleep(0.002)
            while in_a_save and not self.listing(".*") and process.poll() is None:
                pass
            time.sleep(delay)
            process.send_signal(number)
        assert process.returncode == (143 if number == signal.SIGTERM else -signal.SIGKILL)

    def assert_they_end_alike(self, cli):
        names = "broken", "whole"
        assert len({cli(*self.arguments, self.folder / name).out.replace(name, "") for name in names}) == 1
        broken, whole = (tfpipe.Predictor.load(self.folder / name).model for name in names)
        assert whole.dropout.rate > 0
        for ours, expected in zip(broken.get_weights(), whole.get_weights(), strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-5)
        assert not list(self.folder.rglob("*.partial*"))


def test_a_run_that_is_killed_in_a_save_and_terminated_ends_like_an_unbroken_one(cli, prepared, tmp_path):
    runs = Runs(tmp_path, prepared)
    for _ in range(5):  # The save may be over before the signal comes.
        runs.stop(signal.SIGKILL, in_a_save=True)
        if runs.listing(".*"):
            break
    assert runs.listing(".*")
    runs.stop(signal.SIGTERM, delay=0.2)
    runs.assert_they_end_alike(cli)


def test_a_streamed_run_that_is_killed_ends_like_an_unbroken_one(cli, prepared, tmp_path):
    shards = write_shards(tmp_path / "shards", list(tfpipe.load(prepared)["train"]), 3, "GZIP")
    runs = Runs(tmp_path, shards, "--val", prepared / "val_00000.tfrecord")
    for _ in range(3):
        runs.stop(signal.SIGKILL, delay=0.1)
    state = Checkpoints(tmp_path / "broken" / "checkpoints").newest()
    assert 0 < state["batches_trained"] - state["stream"]["bookmark"][0] <= 9  # It reads one window again.
    runs.assert_they_end_alike(cli)


def test_two_replicas(prepared, tmp_path):
    subprocess.run([sys.executable, SCRIPTS / "two_replicas.py", prepared, tmp_path], check=True, timeout=900)


def test_two_machines(prepared, tmp_path):
    isolated(SCRIPTS / "two_machines.py", prepared, tmp_path)


def test_a_service(prepared, tmp_path):
    isolated(SCRIPTS / "service.py", prepared, tmp_path)


def test_two_ranks_of_pytorch_on_uneven_shards(tmp_path):
    for name, count in {"a": 400, "b": 90, "c": 7}.items():
        write_tfrecord(tmp_path / f"part-{name}", numbered(count), "GZIP" if name == "b" else "")
    isolated(SCRIPTS / "two_ranks.py", tmp_path / "part-*", tmp_path)
