"""The manual's examples run as typed, and its API reference is whole."""

import inspect
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import tfpipe

ROOT = Path(__file__).parents[1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def run(language, code, folder):
    if "tfpipe serve" in code:  # Port 8000 may be another program's. A failure must not leave a server.
        port = free_port()
        code = code.replace(" &\n", f" --port {port} &\ntrap 'kill $! || true' EXIT\n").replace(
            ":8000", f":{port}"
        )
    command = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}[language]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [*command, code], cwd=folder, env=env, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    assert "UserWarning" not in result.stderr
    return result.stdout


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_each_example_runs_and_prints_the_text_that_follows_it(page, tmp_path, pretrained):
    pretrained("google-t5/t5-small")
    output = ""
    for language, code in blocks(page):
        if language == "text":
            assert output.rstrip("\n").endswith(code.rstrip("\n"))
        elif language and not code.startswith("make "):
            output = run(language, code, tmp_path)


def public_objects(module=tfpipe):
    for name in module.__all__:
        if not inspect.ismodule(found := getattr(module, name)):
            yield from [(f"{module.__name__}.{name}", found)] * callable(found)
        elif module is tfpipe:
            yield from public_objects(found)


def test_each_public_name_is_in_the_reference_with_an_example_its_arguments_and_its_result():
    reference = "".join(page.read_text("utf-8") for page in (ROOT / "docs/api").iterdir())
    for name, found in public_objects():
        assert f"::: {name}\n" in reference
        assert "Example:" in found.__doc__, name
        if inspect.isfunction(found):
            signature = inspect.signature(found)
            assert set(re.findall(r"(?m)^ +\**(\w+): ", found.__doc__)) >= signature.parameters.keys(), name
            assert signature.return_annotation is None or re.search("Returns:|Yields:", found.__doc__), name
