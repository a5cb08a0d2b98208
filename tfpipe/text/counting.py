"""The commonest words of a corpus, counted exactly and in bounded memory."""

import heapq
import itertools
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from typing import IO

import tensorflow as tf

from tfpipe.core.groups import Item, groups, in_parallel, texts_of
from tfpipe.core.limits import MAX_VOCABULARY_WORD_BYTES
from tfpipe.core.storage import writing
from tfpipe.text.marks import without_marks
from tfpipe.text.tokenizers import Tokenizer

Counts = Iterable[tuple[bytes, int]]

_WORDS_IN_MEMORY = 400_000


def count_words(corpus: Iterable[Item], tokenizer: Tokenizer) -> Counts:
    """Each word once. The tokenizer's rules see each distinct chunk of a group once."""

    def count(group: list[Item]) -> dict[bytes, int]:
        texts = without_marks(tf.constant([text for item in group for text in texts_of(item)]))
        chunks, _, times = tf.unique_with_counts(tokenizer.chunks(texts).values)
        tokens = tokenizer.split(chunks)  # [chunks, (tokens)]
        words, which = tf.unique(tokens.values)
        times = tf.math.unsorted_segment_sum(tf.gather(times, tokens.value_rowids()), which, tf.size(words))
        return dict(zip(words.numpy().tolist(), times.numpy().tolist(), strict=True))

    return summed(in_parallel(count, groups(corpus)))


def summed(parts: Iterable[Mapping[bytes, int]]) -> Counts:
    """Each word once. Counts that outgrow memory wait in sorted temporary files, to be merged."""
    counts: Counter[bytes] = Counter()
    with ExitStack() as stack:
        spilled = []
        for part in parts:
            counts.update(part)
            if len(counts) > _WORDS_IN_MEMORY:
                spilled.append(file := stack.enter_context(tempfile.TemporaryFile()))
                with writing(Path(tempfile.gettempdir())):
                    file.writelines(b"%s %d\n" % (word, counts[word]) for word in sorted(counts))
                counts.clear()
        merged = heapq.merge(sorted(counts.items()), *map(_read_back, spilled))
        for word, pairs in itertools.groupby(merged, itemgetter(0)):
            yield word, sum(count for _, count in pairs)


def commonest(counts: Counts, limit: int | None, reserved: Collection[str]) -> dict[str, int]:
    """Ties go in code point order. A very long word is an address or encoded data, and stays unknown."""
    usable = ((word.decode(), count) for word, count in counts if len(word) <= MAX_VOCABULARY_WORD_BYTES)
    ranked = ((-count, word) for word, count in usable if word not in reserved)
    return {word: -count for count, word in (heapq.nsmallest(limit, ranked) if limit else sorted(ranked))}


def _read_back(file: IO[bytes]) -> Counts:
    file.seek(0)
    return ((word, int(count)) for word, count in map(bytes.split, file))
