"""Servers that must be asked for, and signals that must not be lost."""

import subprocess
import sys

import pytest

from tests.support import pairs, write_jsonl


@pytest.mark.parametrize("command", [["dispatcher"], ["worker", "--dispatcher", "localhost:1"]])
def test_a_service_starts_only_if_it_may_be_open(cli, monkeypatch, command):
    for server in ("DispatchServer", "WorkerServer"):
        monkeypatch.delattr(f"tensorflow.data.experimental.service.{server}")
    message = cli("service", *command, status=2).err
    assert "can run code" in message
    assert "--open-to-network" in message


@pytest.mark.parametrize("mode", ["multi_processing", "multi_threading"])
@pytest.mark.slow
def test_so_do_beams_servers(cli, monkeypatch, tmp_path, mode):
    monkeypatch.delattr("apache_beam.Pipeline.run")
    path = write_jsonl(tmp_path / "a", pairs(("a", "b")))
    flags = "--runner", "FnApiRunner", f"--direct_running_mode={mode}"
    assert (
        "--open-to-network"
        in cli("prepare", "--train", path, "--out", tmp_path / "out", *flags, status=2).err
    )


def test_sigterm_inside_a_garbage_collection_callback_is_not_lost():
    script = """
import gc, signal, time
from tfpipe.cli.signals import exit_on_sigterm

def callback(phase, info):
    gc.callbacks.clear()
    signal.raise_signal(signal.SIGTERM)

exit_on_sigterm()
gc.callbacks.append(callback)
gc.collect()
for _ in range(3000):
    time.sleep(0.01)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 143
