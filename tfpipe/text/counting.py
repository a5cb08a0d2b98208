"""Word counts of a corpus."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping

import tensorflow as tf

from tfpipe.text.tokenizers import Tokenizer, without_marks

_TEXTS_AT_ONCE = 1024


def count_words(corpus: Iterable[str | Mapping[str, str]], tokenizer: Tokenizer) -> Counter[str]:
    texts = (text for item in corpus for text in ([item] if isinstance(item, str) else item.values()))
    counts: Counter[str] = Counter()
    while chunk := list(itertools.islice(texts, _TEXTS_AT_ONCE)):
        words, _, times = tf.unique_with_counts(tokenizer.split(without_marks(tf.constant(chunk))).values)
        counts.update(dict(zip(map(bytes.decode, words.numpy()), times.numpy().tolist(), strict=True)))
    return counts
