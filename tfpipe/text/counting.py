"""The commonest words of a corpus, counted exactly and in bounded memory."""

import heapq
import itertools
import os
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from operator import itemgetter
from typing import IO, Any, TypeVar

import tensorflow as tf

from tfpipe.text.marks import without_marks
from tfpipe.text.tokenizers import Tokenizer

Counts = Iterable[tuple[bytes, int]]
T = TypeVar("T")
Item = TypeVar("Item", bound=str | Mapping[str, Any])

_CHARACTERS_AT_ONCE = 2**20
_MAX_THREADS = 8
_WORDS_IN_MEMORY = 400_000


def default_threads() -> int:
    """Each holds megabytes of text."""
    return min(os.cpu_count() or 1, _MAX_THREADS)


def groups(corpus: Iterable[Item]) -> Iterator[list[Item]]:
    """Texts or records, in lists that are large enough for TensorFlow and small enough for memory."""
    group, size = [], 0
    for item in corpus:
        group.append(item)
        if (size := size + sum(map(len, _texts(item))) + 16) >= _CHARACTERS_AT_ONCE:
            yield group
            group, size = [], 0
    if group:
        yield group


def map_groups(function: Callable[[list[Item]], T], corpus: Iterable[Item]) -> Iterator[T]:
    """In order, on a few threads: TensorFlow's operations release the interpreter."""
    threads = default_threads()
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[T]] = deque()
        for group in groups(corpus):
            pending.append(pool.submit(function, group))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _texts(item: str | Mapping[str, Any]) -> list[str]:
    """Alternative references are not trained on, and do not count."""
    return [item] if isinstance(item, str) else [text for text in item.values() if isinstance(text, str)]


def count_group(group: Iterable[Item], tokenizer: Tokenizer) -> Counts:
    texts = [text for item in group for text in _texts(item)]
    words, _, times = tf.unique_with_counts(tokenizer.split(without_marks(tf.constant(texts))).values)
    return zip(words.numpy().tolist(), times.numpy().tolist(), strict=True)


def count_words(corpus: Iterable[Item], tokenizer: Tokenizer) -> Counts:
    """Each word once. Counts that outgrow memory wait in sorted temporary files, to be merged."""
    counts: Counter[bytes] = Counter()
    with ExitStack() as stack:
        spilled = []
        for part in map_groups(lambda group: dict(count_group(group, tokenizer)), corpus):
            counts.update(part)
            if len(counts) > _WORDS_IN_MEMORY:
                spilled.append(file := stack.enter_context(tempfile.TemporaryFile()))
                file.writelines(b"%s %d\n" % (word, counts[word]) for word in sorted(counts))
                counts.clear()
        merged = heapq.merge(sorted(counts.items()), *map(_read_back, spilled))
        for word, parts in itertools.groupby(merged, itemgetter(0)):
            yield word, sum(count for _, count in parts)


def commonest(counts: Counts, limit: int | None, reserved: Collection[str]) -> dict[str, int]:
    """Ties go in code point order."""
    ranked = ((-count, word.decode()) for word, count in counts if word.decode() not in reserved)
    return {word: -count for count, word in (heapq.nsmallest(limit, ranked) if limit else sorted(ranked))}


def _read_back(file: IO[bytes]) -> Counts:
    file.seek(0)
    return ((word, int(count)) for word, count in map(bytes.split, file))
