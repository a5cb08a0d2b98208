import functools
import gc
import io
import os
import sys
import warnings
from pathlib import Path

import pytest

from tfpipe.cli.main import main

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # PyTorch's threads crawl beside another worker's.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Tiny models compile for longer than they run.


def missing(reason):
    """Skips a test that lacks its input or its tool, except in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def pytest_collection_finish():
    gc.freeze()  # Or each collection walks through all of TensorFlow.


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    seen = set()
    for item in items:
        if item.get_closest_marker("slow_after_first") and not item.get_closest_marker("slow"):
            if item.function in seen:
                item.add_marker("slow")
            seen.add(item.function)
    # The longest go first, or one worker would end alone with them.
    items.sort(
        key=lambda item: item.path.name not in ("test_docs.py", "test_processes.py", "test_package.py")
    )


@pytest.fixture(scope="session")
def data():
    """The folder of real files."""
    folder = Path(os.environ.get("TFPIPE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        missing(f"there is no real data at {folder}; set TFPIPE_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    """Its tokenizer.json."""
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")
    except Exception as error:
        missing(f"GPT-2's tokenizer cannot be downloaded: {error}")
    tokenizer.save(str(path := tmp_path_factory.mktemp("gpt2") / "tokenizer.json"))
    return path


@pytest.fixture(scope="session")
def pretrained():
    """Gives the tokenizer of `transformers` for a model's name."""
    from transformers import AutoTokenizer

    @functools.cache
    def load(name):
        try:
            return AutoTokenizer.from_pretrained(name)
        except OSError as error:
            missing(f"The tokenizer of {name} cannot be downloaded: {error}")

    return load


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFPIPE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command in this process, which saves importing TensorFlow again."""

    def run(*args, stdin=b"", status=0):
        monkeypatch.setattr(sys, "argv", ["tfpipe", *map(str, args)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        with warnings.catch_warnings(), pytest.raises(SystemExit) as caught:
            main()
        output = capsys.readouterr()
        assert caught.value.code == status, output.err
        return output

    return run
