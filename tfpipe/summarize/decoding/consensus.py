"""Choosing the hypothesis that agrees most with the others: minimum Bayes risk, under word overlap."""

import math

from keras import ops

from tfpipe.summarize.decoding.beam_search import Hypotheses
from tfpipe.training.layers.backend import Tensor, needs_static_shapes
from tfpipe.training.layers.rows import gather_in_rows, number_words, sequence_mask

_SHARPNESS = 3  # Means of log probabilities lie close together.
_SHARE_OF_PAIRS = 0.2
_SHARE_OF_SALIENCE = 0.75


def by_consensus(hypotheses: Hypotheses, salience: Tensor | None = None) -> Hypotheses:
    """Each now scores the F1 on words and on pairs of words that it can expect, if one of them is right.

    Beams are much alike, so `salience`, the [B, K, T] chances of their words, gives most of the word matches.
    """
    ids, lengths, scores = hypotheses
    used = ids if needs_static_shapes() else ids[:, :, : ops.maximum(ops.max(lengths), 2)]  # [B, K, T]
    is_same = used[:, :, None, :, None] == used[:, None, :, None]  # [B, K, K, T, T]
    is_same_pair = is_same[..., :-1, :-1] & is_same[..., 1:, 1:]
    matches, pair_lengths = _matches(is_same, lengths), ops.maximum(lengths - 1, 0)  # [B, K, K]
    if salience is not None:
        matches = matches + _SHARE_OF_SALIENCE * (
            _sum_over_distinct(salience, ids, lengths)[:, :, None] - matches
        )
    words, pairs = _f1(matches, lengths), _f1(_matches(is_same_pair, pair_lengths), pair_lengths)
    agreement = words + _SHARE_OF_PAIRS * (pairs - words)
    exists = scores > -math.inf
    chances = ops.where(exists, ops.exp(ops.log_softmax(_SHARPNESS * scores)), 0.0)
    expected = ops.where(exists, (agreement @ chances[..., None])[..., 0], -math.inf)
    scores, order = ops.top_k(expected, ids.shape[1])
    return Hypotheses(gather_in_rows(ids, order), gather_in_rows(lengths, order), scores)


def _matches(is_same: Tensor, lengths: Tensor) -> Tensor:
    """Of each two hypotheses. An item that one has n times and the other m times matches min(n, m) times."""
    live = sequence_mask(lengths, ops.shape(is_same)[-1])  # [B, K, T]
    uses = ops.sum(ops.cast(is_same & live[:, None, :, None], "float32"), -1)  # [B, K, K, T]
    own_uses = ops.sum(uses * ops.eye(uses.shape[1])[..., None], 2, keepdims=True)
    return ops.sum(ops.where(live[:, :, None], ops.minimum(uses / own_uses, 1.0), 0.0), -1)


def _sum_over_distinct(values: Tensor, ids: Tensor, lengths: Tensor) -> Tensor:
    """[B, K, T] → [B, K]"""
    width = ids.shape[-1]
    is_first = ops.reshape(number_words(ops.reshape(ids, (-1, width)))[1], ops.shape(ids))
    return ops.sum(ops.where(is_first & sequence_mask(lengths, width), values, 0.0), -1)


def _f1(matches: Tensor, lengths: Tensor) -> Tensor:
    sizes = ops.cast(lengths[:, :, None] + lengths[:, None], "float32")
    return ops.minimum(ops.divide_no_nan(2 * matches, sizes), 1.0)
