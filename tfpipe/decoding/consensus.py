"""Choosing the hypothesis that agrees most with the others: minimum Bayes risk, under word overlap."""

import math

import tensorflow as tf

from tfpipe.decoding.beam_search import Hypotheses

_SHARPNESS = 3  # Means of log probabilities lie close together.
_SHARE_OF_PAIRS = 0.2


def by_consensus(hypotheses: Hypotheses) -> Hypotheses:
    """Each now scores the F1 on words and on pairs of words that it can expect, if one of them is right."""
    ids, lengths, scores = hypotheses
    used = ids[:, :, : tf.maximum(tf.reduce_max(lengths), 2)]  # [B, K, T]
    is_same = used[:, :, None, :, None] == used[:, None, :, None]  # [B, K, K, T, T]
    is_same_pair = is_same[..., :-1, :-1] & is_same[..., 1:, 1:]
    words, pairs = _f1(is_same, lengths), _f1(is_same_pair, tf.maximum(lengths - 1, 0))  # [B, K, K]
    agreement = words + _SHARE_OF_PAIRS * (pairs - words)
    exists = scores > -math.inf
    chances = tf.where(exists, tf.nn.softmax(_SHARPNESS * scores), 0.0)
    expected = tf.where(exists, tf.linalg.matvec(agreement, chances), -math.inf)
    scores, order = tf.math.top_k(expected, ids.shape[1])
    return Hypotheses(tf.gather(ids, order, batch_dims=1), tf.gather(lengths, order, batch_dims=1), scores)


def _f1(is_same: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Of each two hypotheses. An item that one has n times and the other m times matches min(n, m) times."""
    live = tf.sequence_mask(lengths, tf.shape(is_same)[-1])  # [B, K, T]
    uses = tf.math.count_nonzero(is_same & live[:, None, :, None], -1, dtype=tf.float32)  # [B, K, K, T]
    own_uses = tf.einsum("bkkt->bkt", uses)[:, :, None]
    matches = tf.reduce_sum(tf.where(live[:, :, None], tf.minimum(uses / own_uses, 1.0), 0.0), -1)
    return tf.math.divide_no_nan(2 * matches, tf.cast(lengths[:, :, None] + lengths[:, None], tf.float32))
