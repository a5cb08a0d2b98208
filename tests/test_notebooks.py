from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path):
    notebook = nbclient.execute(nbformat.read(path, 4), timeout=300)  # Its kernel listens on loopback only.
    assert any("image/png" in output.get("data", {}) for output in notebook.cells[-1].outputs)
