"""Temporary ids for each article's unknown words, for many records in a few operations."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfpipe.text.vocab import Vocab, as_rows


class Tokens(NamedTuple):
    ids: tf.Tensor  # [n, longest], cut and padded
    lengths: tf.Tensor  # [n]
    unknown_at: tf.Tensor  # [unknown, 2]: row and column
    unknown_words: tf.Tensor  # [unknown]: strings, or the numbers that stand for them


class Extended(NamedTuple):
    article_ids: tf.Tensor  # [n, longest article]
    abstract_ids: tf.Tensor  # [n, longest abstract]
    unknown_words: tf.RaggedTensor  # [n, (unknown words)], in the order of their ids
    unknown_counts: tf.Tensor  # [n]


class ExtendedIds(NamedTuple):
    """Each is a vector for one text, and ragged for many."""

    source_ids: tf.Tensor
    target_ids: tf.Tensor | None
    oovs: tf.Tensor  # Each source's unknown words, in the order of their ids.


def extend_ids(vocab: Vocab, source_words: Any, target_words: Any = None) -> ExtendedIds:
    """Gives each source's unknown words the ids from `len(vocab)` up, and uses those in its target too.

    It is graph code. A target's unknown word that its source lacks is `[UNK]`.

    Example:
        words = vocab.tokenize(articles), vocab.tokenize(abstracts)
        source_ids, target_ids, oovs = tfpipe.extend_ids(vocab, *words)
        vocab.decode(target_ids, oovs)

    Args:
        source_words: The words of one text, or [n, (words)] of many. In a padded tensor, "" is padding.
        target_words: The same for the targets, if there are any.
    """
    sources, is_one = as_rows(source_words, tf.string)
    targets = sources[:, :0] if target_words is None else as_rows(target_words, tf.string)[0]
    with tf.control_dependencies(
        [tf.debugging.assert_equal(sources.nrows(), targets.nrows(), "Give a target for each source.")]
    ):
        targets = tf.identity(targets)
    source, target = (_look_up(words, vocab, tf.int32.max) for words in (sources, targets))
    extended = extend(source, target, vocab)
    parts = [
        tf.RaggedTensor.from_tensor(extended.article_ids, source.lengths),
        None if target_words is None else tf.RaggedTensor.from_tensor(extended.abstract_ids, target.lengths),
        extended.unknown_words,
    ]
    return ExtendedIds(*(part.values if is_one and part is not None else part for part in parts))


def tokenize(texts: tf.Tensor, vocab: Vocab, max_words: int) -> Tokens:
    """Gives the plain ids of the first `max_words` words of each text."""
    return _look_up(vocab.splitter.split(texts, max_words), vocab, max_words)


def _look_up(words: tf.RaggedTensor, vocab: Vocab, max_words: int) -> Tokens:
    """The ids are cut, and the words are not: copying strings is what costs time."""
    lengths = tf.minimum(tf.cast(words.row_lengths(), tf.int32), max_words)
    ragged = words.with_values(vocab.words_to_ids(words.values))
    ids = tf.ensure_shape(
        ragged.to_tensor(vocab.pad_id, shape=[tf.size(lengths), _longest(lengths)]), [None, None]
    )
    at = tf.where(ids == vocab.unk_id)
    return Tokens(ids, lengths, at, tf.gather(words.values, tf.gather(words.row_splits, at[:, 0]) + at[:, 1]))


def unpack(stored: tf.Tensor, vocab: Vocab, max_words: int) -> Tokens:
    """The same, from [n] strings of stored ids."""
    lengths = tf.minimum(tf.strings.length(stored) // 4, max_words)
    longest = _longest(lengths)
    numbers = tf.io.decode_raw(stored, tf.int32, fixed_length=4 * tf.maximum(longest, 1))[:, :longest]
    if vocab.pad_id:
        numbers = tf.where(tf.sequence_mask(lengths, longest), numbers, vocab.pad_id)
    at = tf.where(numbers >= len(vocab))
    ids = tf.tensor_scatter_nd_update(numbers, at, tf.fill(tf.shape(at)[:1], vocab.unk_id))
    return Tokens(ids, lengths, at, tf.gather_nd(numbers, at))


def extend(article: Tokens, abstract: Tokens, vocab: Vocab) -> Extended:
    """Numbers each article's unknown words from `len(vocab)`, and uses those ids in its abstract too."""
    article_at, article_words = article.unknown_at, article.unknown_words  # [a, 2], [a]
    abstract_at, abstract_words = abstract.unknown_at, abstract.unknown_words  # [b, 2], [b]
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


def _longest(lengths: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.reduce_max(lengths), 0)  # The maximum of no rows is negative.
