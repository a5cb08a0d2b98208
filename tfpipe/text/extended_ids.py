"""Temporary ids for each article's unknown words, for many records in a few operations."""

from typing import NamedTuple

import tensorflow as tf

from tfpipe.text.tokenizers import get_tokenizer
from tfpipe.text.vocab import Vocab


class Tokens(NamedTuple):
    words: tf.RaggedTensor  # [n, (words)], not cut: copying strings is what costs time
    ids: tf.Tensor  # [n, longest], cut and padded
    lengths: tf.Tensor  # [n]


class Extended(NamedTuple):
    article_ids: tf.Tensor  # [n, longest article]
    abstract_ids: tf.Tensor  # [n, longest abstract]
    unknown_words: tf.RaggedTensor  # [n, (unknown words)], in the order of their ids
    unknown_counts: tf.Tensor  # [n]


def tokenize(texts: tf.Tensor, vocab: Vocab, max_words: int) -> Tokens:
    """Gives the plain ids of the first `max_words` words of each text."""
    words = get_tokenizer(vocab.tokenizer).split(texts, max_words)
    lengths = tf.minimum(tf.cast(words.row_lengths(), tf.int32), max_words)
    ids = words.with_values(vocab.words_to_ids(words.values))
    longest = tf.maximum(tf.reduce_max(lengths), 0)  # The maximum of no rows is negative.
    padded = ids.to_tensor(vocab.pad_id, shape=[tf.size(lengths), longest])
    return Tokens(words, tf.ensure_shape(padded, [None, None]), lengths)


def extend(article: Tokens, abstract: Tokens, vocab: Vocab) -> Extended:
    """Numbers each article's unknown words from `len(vocab)`, and uses those ids in its abstract too."""
    article_at, article_words = _find_unknown(article, vocab.unk_id)  # [a, 2], [a]
    abstract_at, abstract_words = _find_unknown(abstract, vocab.unk_id)  # [b, 2], [b]
    in_articles = tf.size(article_words)

    # One number for each distinct (row, word) pair. `unique` numbers by first appearance, so the articles'
    # pairs come first, row by row, and in the order that their ids must have.
    spellings, spelling_ids = tf.unique(tf.concat([article_words, abstract_words], 0), tf.int64)
    num_spellings = tf.size(spellings, tf.int64)
    rows = tf.concat([article_at[:, 0], abstract_at[:, 0]], 0)  # [a + b]
    pairs, pair_ids = tf.unique(rows * num_spellings + spelling_ids)  # [pairs], [a + b]
    num_copyable = tf.maximum(tf.reduce_max(pair_ids[:in_articles]), -1) + 1
    copyable = pairs[:num_copyable]

    unknown_words = tf.RaggedTensor.from_value_rowids(
        tf.gather(spellings, copyable % num_spellings),
        copyable // num_spellings,
        nrows=tf.size(article.lengths, tf.int64),
        validate=False,
    )
    rank_in_row = pair_ids - tf.gather(tf.cast(unknown_words.row_starts(), tf.int32), rows)  # [a + b]
    ids = tf.where(pair_ids < num_copyable, len(vocab) + rank_in_row, vocab.unk_id)
    return Extended(
        tf.tensor_scatter_nd_update(article.ids, article_at, ids[:in_articles]),
        tf.tensor_scatter_nd_update(abstract.ids, abstract_at, ids[in_articles:]),
        unknown_words,
        tf.cast(unknown_words.row_lengths(), tf.int32),
    )


def _find_unknown(tokens: Tokens, unk_id: int) -> tuple[tf.Tensor, tf.Tensor]:
    at = tf.where(tokens.ids == unk_id)  # [unknown, 2]: row and column
    return at, tf.gather(tokens.words.values, tf.gather(tokens.words.row_starts(), at[:, 0]) + at[:, 1])
