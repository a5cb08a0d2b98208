"""The cache's cap, its clean-up, and `tfpipe cache`."""

import errno
import json
import subprocess
import sys

import pytest

from tfpipe.core.cache import cached, entries
from tfpipe.core.storage import atomic, atomic_folder

JOB = """
import sys
from tfpipe.core.cache import cached
def records():
    yield bytes(1000)
    print(flush=True)
    sys.stdin.readline()
cached(sys.argv[1], records)
sys.stdin.readline()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFPIPE_CACHE", str(tmp_path))
    return tmp_path


def job(name):
    """It is in the middle of a conversion."""
    process = subprocess.Popen(
        [sys.executable, "-c", JOB, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    process.stdout.readline()
    return process


@pytest.mark.slow
def test_the_cap_removes_the_oldest_that_no_job_uses(folder, monkeypatch):
    for name in ("old", "new", "old"):
        subprocess.run([sys.executable, "-c", JOB, name], input=b"", capture_output=True, check=True)
    _, last_used = (entry.name for entry in entries(folder))
    monkeypatch.setenv("TFPIPE_CACHE_GB", "2500e-9")
    ours = cached("ours", lambda: [bytes(1000)])
    assert {entry.name for entry in entries(folder)} == {last_used, ours.stem}
    monkeypatch.setenv("TFPIPE_CACHE_GB", "0")
    more = cached("more", lambda: [bytes(1000)])
    assert {entry.name for entry in entries(folder)} == {more.stem, ours.stem}


@pytest.mark.slow
def test_clearing_spares_live_jobs_and_other_files(folder, cli):
    (folder / "notes.json").write_text("{}")
    with job("live") as live, job("killed") as killed:
        killed.kill()
        killed.wait()
        found = json.loads(cli("cache", "--json").out)
        assert (found["path"], found["entries"], found["in_use"], found["unfinished"]) == (
            str(folder),
            2,
            1,
            1,
        )
        assert "of which running jobs use 1" in cli("cache", "--clear").out
        assert [entry.is_in_use for entry in entries(folder)] == [True]
        live.communicate()
    assert live.returncode == 0
    assert json.loads(cli("cache", "--clear", "--json").out)["bytes"] == 0
    assert [file.name for file in folder.iterdir() if file.is_file()] == ["notes.json"]


@pytest.mark.slow
def test_the_next_conversion_removes_a_killed_ones_draft(folder):
    with job("killed") as killed:
        killed.kill()
    ours = cached("ours", lambda: [b"a"])
    assert [entry.name for entry in entries(folder)] == [ours.stem]


def test_a_cap_that_is_no_number(cli, monkeypatch):
    monkeypatch.setenv("TFPIPE_CACHE_GB", "lots")
    assert "TFPIPE_CACHE_GB must be a number" in cli("cache", status=2).err


@pytest.mark.parametrize("write", [atomic, atomic_folder])
def test_a_failed_write_names_its_path(folder, write):
    with pytest.raises(OSError, match=r"No space left.*/out'"), write(folder / "out"):
        raise OSError(errno.ENOSPC, "No space left on device")
