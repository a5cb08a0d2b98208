import os
import subprocess
import sys

import pytest

NOTICE = "I0000 00:00:1798261037.065633    3010 port.cc:153] Some operations are on.\n"
PROGRAM = "from tfpipe.cli.quiet import quieten_tensorflow; quieten_tensorflow(); import tensorflow"


def stderr_of_import(folder, **settings):
    environment = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.run(
        command, cwd=folder, env=environment | settings, capture_output=True, text=True, check=False
    ).stderr


@pytest.mark.parametrize(("settings", "shown"), [({}, ""), ({"TF_CPP_MIN_LOG_LEVEL": "0"}, NOTICE)])
def test_only_native_logs_are_dropped_from_a_failing_import(tmp_path, settings, shown):
    written = (NOTICE + "A library is missing.\n").encode()
    (tmp_path / "tensorflow.py").write_text(f"import os\nos.write(2, {written!r})\nraise ImportError('No.')")
    stderr = stderr_of_import(tmp_path, **settings)
    assert stderr.startswith(f"{shown}A library is missing.\nTraceback")
    assert stderr.endswith("ImportError: No.\n")


@pytest.mark.slow
def test_tensorflow_loads_in_silence_with_onednn_on(tmp_path):
    assert stderr_of_import(tmp_path, TF_ENABLE_ONEDNN_OPTS="1") == ""


def test_a_terminal_is_told_before_the_import(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit")
    assert stderr_of_import(tmp_path, TTY_COMPATIBLE="1") == "Loading TensorFlow.\n"
