"""Python that the graph's threads call. One that is still inside it when Python ends hangs the process.

Nothing can stop a dataset that is still alive, but it reads only so far ahead. So exit waits for a lull.
"""

import atexit
import ctypes
import math
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LULL_SECONDS, _MOST_SECONDS = 0.3, 30
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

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


def restore_malloc() -> None:
    """Undoes what `Dataset.from_generator` does to glibc, which makes all of TensorFlow a quarter slower.

    It has freed memory go back to the system at once. These are the values that glibc comes to by itself.
    """
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        for option, value in {_M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26}.items():
            ctypes.CDLL(None).mallopt(option, value)


@atexit.register
def _wait_for_a_lull() -> None:
    end = time.monotonic() + _MOST_SECONDS
    while (_running or time.monotonic() < _latest + _LULL_SECONDS) and time.monotonic() < end:
        time.sleep(0.01)
