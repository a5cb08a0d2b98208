"""Working on many texts at once, and on several such groups at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tfpipe.core.processes import default_threads

T = TypeVar("T")
Item = TypeVar("Item", bound=str | bytes | Mapping[str, Any])

_CHARACTERS_AT_ONCE = 2**20


def groups(corpus: Iterable[Item], characters: int = _CHARACTERS_AT_ONCE) -> Iterator[list[Item]]:
    """Texts or records, in lists that are large enough for native code and small enough for memory."""
    group, size = [], 0
    for item in corpus:
        group.append(item)
        if (size := size + sum(map(len, texts_of(item))) + 16) >= characters:
            yield group
            group, size = [], 0
    if group:
        yield group


def texts_of(item: str | bytes | Mapping[str, Any]) -> list[str | bytes]:
    """Alternative references are not trained on, and do not count."""
    return [item] if isinstance(item, str | bytes) else [it for it in item.values() if isinstance(it, str)]


def in_parallel(function: Callable[[Any], T], items: Iterable[Any], threads: int = 0) -> Iterator[T]:
    """`map`, on a few threads, for a function that spends its time outside the interpreter."""
    threads = threads or default_threads()
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[T]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
