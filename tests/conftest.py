import os
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session")
def data():
    """The folder of real files."""
    folder = Path(os.environ.get("TFPIPE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        reason = f"there is no real data at {folder}; set TFPIPE_DATA"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return folder.resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFPIPE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
