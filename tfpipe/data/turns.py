"""Several iterators read in turns by threads, in an order that no timing changes."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tfpipe.data.python_calls import called_by_the_graph

T = TypeVar("T")
Reader = Iterator[tuple[T, bool]]  # Each item says whether it is the last.


def in_turns(readers: Iterable[Reader[T]], at_once: int, threads: int) -> Iterator[T]:
    """A reader that ends gives its place to the next. Each is one item ahead, as are a few that wait."""
    pool = ThreadPoolExecutor(threads, "tfpipe-read")

    def advanced(reader: Reader[T]) -> tuple[Reader[T], Callable[[], tuple[T, bool]]]:
        try:
            return reader, pool.submit(called_by_the_graph()(next), reader).result
        except RuntimeError:  # The main thread has ended, and has taken the pool with it.
            return reader, reader.__next__

    try:
        started = map(advanced, readers)
        taking_turns = deque(itertools.islice(started, at_once))
        waiting = deque(itertools.islice(started, max(threads - at_once, 0)))
        while taking_turns:
            reader, result = taking_turns.popleft()
            item, is_last = result()
            if is_last:
                waiting.extend(itertools.islice(started, 1))
                taking_turns.extend([waiting.popleft()] if waiting else [])
            else:
                taking_turns.append(advanced(reader))
            yield item
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
