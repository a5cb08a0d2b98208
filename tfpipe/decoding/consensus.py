"""Choosing the hypothesis that agrees most with the others: minimum Bayes risk, under word overlap."""

import math

import tensorflow as tf

from tfpipe.decoding.beam_search import Hypotheses

_SHARPNESS = 3  # Means of log probabilities lie close together.
_SHARE_OF_PAIRS = 0.2
_SHARE_OF_SALIENCE = 0.75


def by_consensus(hypotheses: Hypotheses, salience: tf.Tensor | None = None) -> Hypotheses:
    """Each now scores the F1 on words and on pairs of words that it can expect, if one of them is right.

    Beams are much alike, so `salience`, the [B, K, T] chances of their words, gives most of the word matches.
    """
    ids, lengths, scores = hypotheses
    used = ids[:, :, : tf.maximum(tf.reduce_max(lengths), 2)]  # [B, K, T]
    is_same = used[:, :, None, :, None] == used[:, None, :, None]  # [B, K, K, T, T]
    is_same_pair = is_same[..., :-1, :-1] & is_same[..., 1:, 1:]
    matches, pair_lengths = _matches(is_same, lengths), tf.maximum(lengths - 1, 0)  # [B, K, K]
    if salience is not None:
        matches += _SHARE_OF_SALIENCE * (_sum_over_distinct(salience, ids, lengths)[:, :, None] - matches)
    words, pairs = _f1(matches, lengths), _f1(_matches(is_same_pair, pair_lengths), pair_lengths)
    agreement = words + _SHARE_OF_PAIRS * (pairs - words)
    exists = scores > -math.inf
    chances = tf.where(exists, tf.nn.softmax(_SHARPNESS * scores), 0.0)
    expected = tf.where(exists, tf.linalg.matvec(agreement, chances), -math.inf)
    scores, order = tf.math.top_k(expected, ids.shape[1])
    return Hypotheses(tf.gather(ids, order, batch_dims=1), tf.gather(lengths, order, batch_dims=1), scores)


def _matches(is_same: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Of each two hypotheses. An item that one has n times and the other m times matches min(n, m) times."""
    live = tf.sequence_mask(lengths, tf.shape(is_same)[-1])  # [B, K, T]
    uses = tf.math.count_nonzero(is_same & live[:, None, :, None], -1, dtype=tf.float32)  # [B, K, K, T]
    own_uses = tf.einsum("bkkt->bkt", uses)[:, :, None]
    return tf.reduce_sum(tf.where(live[:, :, None], tf.minimum(uses / own_uses, 1.0), 0.0), -1)


def _sum_over_distinct(values: tf.Tensor, ids: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """[B, K, T] → [B, K]"""
    is_first = tf.argmax(ids[..., None] == ids[:, :, None], -1, tf.int32) == tf.range(tf.shape(ids)[-1])
    return tf.reduce_sum(tf.where(is_first & tf.sequence_mask(lengths, tf.shape(ids)[-1]), values, 0.0), -1)


def _f1(matches: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    sizes = tf.cast(lengths[:, :, None] + lengths[:, None], tf.float32)
    return tf.minimum(tf.math.divide_no_nan(2 * matches, sizes), 1.0)
