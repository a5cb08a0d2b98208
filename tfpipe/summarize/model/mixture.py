"""P(w) = p_gen · P_vocab(w) + (1 - p_gen) · (the attention on positions that hold w)."""

from typing import NamedTuple

from keras import ops

from tfpipe.training.layers.attention import LOG_ZERO
from tfpipe.training.layers.backend import Tensor
from tfpipe.training.layers.rows import add_in_rows, gather_in_rows, sum_by_word
from tfpipe.training.layers.softmax import Softmax


class Mixture(NamedTuple):
    """The distributions of N decoder steps. Only `dense` builds them in full."""

    log_generate: Tensor  # [N]: log p_gen
    log_copy: Tensor  # [N, S]: log((1 - p_gen) · attention)
    source_ids: Tensor  # [N, S]: extended ids

    def log_prob(self, ids: Tensor, log_vocab: Tensor) -> Tensor:
        """[N] extended ids, with their log P_vocab → [N]."""
        generated = log_vocab + self.log_generate  # [N]
        copied = ops.where(self.source_ids == ids[:, None], self.log_copy, LOG_ZERO)  # [N, S]
        return ops.logsumexp(ops.concatenate([generated[:, None], copied], 1), 1)

    def mode(self, vocab: Softmax, words: Tensor) -> Tensor:
        """[N] likeliest ids, given the source's `number_words`.

        Each is a word of the source, or else the vocabulary's favourite.
        """
        favourites = ops.cast(vocab.favourites, self.source_ids.dtype)[:, None]
        candidates = ops.concatenate([favourites, self.source_ids], 1)  # [N, 1 + S]
        copied = ops.pad(sum_by_word(ops.exp(self.log_copy), words), [[0, 0], [1, 0]])
        totals = vocab.probs_at(candidates) * ops.exp(self.log_generate)[:, None] + copied
        return gather_in_rows(candidates, ops.argmax(totals, 1)[:, None])[:, 0]

    def dense(self, vocab: Tensor, extra_ids: Tensor) -> Tensor:
        """[N, V] P_vocab → [N, V + extra_ids] probabilities."""
        generated = ops.pad(vocab * ops.exp(self.log_generate)[:, None], [[0, 0], [0, extra_ids]])
        return add_in_rows(generated, self.source_ids, ops.exp(self.log_copy))
