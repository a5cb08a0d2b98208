"""Python that the graph's threads call. One that is still inside it when Python ends hangs the process.

Nothing can stop a dataset that is still alive, but it reads only so far ahead. So exit waits for a lull.
"""

import atexit
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LULL_SECONDS, _MOST_SECONDS = 0.3, 30

_running = set[object]()
_latest = -math.inf


@contextmanager
def called_by_the_graph() -> Iterator[None]:
    global _latest
    _running.add(call := object())
    try:
        yield
    finally:
        _latest = time.monotonic()
        _running.remove(call)


@atexit.register
def _wait_for_a_lull() -> None:
    end = time.monotonic() + _MOST_SECONDS
    while (_running or time.monotonic() < _latest + _LULL_SECONDS) and time.monotonic() < end:
        time.sleep(0.01)
