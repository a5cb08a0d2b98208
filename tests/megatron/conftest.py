import numpy as np
import pytest

import tfpipe


@pytest.fixture
def files(tmp_path, monkeypatch):
    """`a` has the ids 1 to 400 in 100 documents, and `b` those from 1,001."""
    monkeypatch.chdir(tmp_path)
    for name, first in (("a", 1), ("b", 1001)):
        tfpipe.write_indexed(np.arange(first, first + 400).reshape(100, 4), name)
    return tmp_path
