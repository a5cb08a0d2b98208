"""P(w) = p_gen · P_vocab(w) + (1 - p_gen) · (the attention on positions that hold w)."""

from typing import NamedTuple

import tensorflow as tf

from tfpipe.layers.attention import LOG_ZERO
from tfpipe.layers.softmax import Softmax


class Mixture(NamedTuple):
    """The distributions of N decoder steps. Only `dense` builds them in full."""

    log_generate: tf.Tensor  # [N]: log p_gen
    log_copy: tf.Tensor  # [N, S]: log((1 - p_gen) · attention)
    source_ids: tf.Tensor  # [N, S]: extended ids

    def log_prob(self, ids: tf.Tensor, log_vocab: tf.Tensor) -> tf.Tensor:
        """[N] extended ids, with their log P_vocab → [N]."""
        generated = log_vocab + self.log_generate  # [N]
        copied = tf.where(self.source_ids == ids[:, None], self.log_copy, LOG_ZERO)  # [N, S]
        return tf.reduce_logsumexp(tf.concat([generated[:, None], copied], 1), 1)

    def mode(self, vocab: Softmax) -> tf.Tensor:
        """[N] likeliest ids. Each is the vocabulary's favourite, or else a word of the source."""
        candidates = tf.concat([vocab.favourites[:, None], self.source_ids], 1)  # [N, 1 + S]
        copied = tf.pad(tf.exp(self.log_copy), [[0, 0], [1, 0]])

        # Sorting puts a word's positions side by side, where a running total adds them up.
        order = tf.argsort(candidates, direction="DESCENDING")
        candidates, copied = (tf.gather(values, order, batch_dims=1) for values in (candidates, copied))
        word_starts = tf.searchsorted(-candidates, -candidates)  # [N, 1 + S]
        before_word = tf.gather(tf.cumsum(copied, 1, exclusive=True), word_starts, batch_dims=1)
        generated = vocab.probs_at(candidates) * tf.exp(self.log_generate)[:, None]
        totals = tf.cumsum(copied, 1) - before_word + generated
        return tf.gather(candidates, tf.argmax(totals, 1), batch_dims=1)

    def dense(self, vocab: tf.Tensor, extra_ids: tf.Tensor) -> tf.Tensor:
        """[N, V] P_vocab → [N, V + extra_ids] probabilities."""
        generated = tf.pad(vocab * tf.exp(self.log_generate)[:, None], [[0, 0], [0, extra_ids]])
        rows = tf.broadcast_to(tf.range(tf.shape(generated)[0])[:, None], tf.shape(self.source_ids))
        return tf.tensor_scatter_nd_add(
            generated, tf.stack([rows, self.source_ids], -1), tf.exp(self.log_copy)
        )
