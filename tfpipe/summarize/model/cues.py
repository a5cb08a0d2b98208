"""What an article shows of a word, whether or not the vocabulary has it."""

from typing import Any

from keras import ops

from tfpipe.core.ports import NUM_SHAPES
from tfpipe.training.layers.backend import ID_DTYPE, Tensor
from tfpipe.training.layers.rows import number_words, sum_by_word

_MOST_USES = 4
NUM_CUES = NUM_SHAPES + 2 * _MOST_USES


def word_cues(source_ids: Tensor, shapes: Tensor, dtype: Any) -> Tensor:
    """[B, S] → [B, S, NUM_CUES]: each word's shape, its number of uses, and if this is the first."""
    words, is_first = number_words(source_ids)
    uses = sum_by_word(ops.ones_like(words, "float32"), words)
    kinds = ops.minimum(uses, _MOST_USES) - 1 + _MOST_USES * ops.cast(is_first, "float32")
    sizes = ((shapes, NUM_SHAPES), (kinds, 2 * _MOST_USES))
    return ops.concatenate(
        [ops.one_hot(ops.cast(cue, ID_DTYPE), size, dtype=dtype) for cue, size in sizes], 2
    )


def mean_at_words(values: Tensor, ids: Tensor, source_ids: Tensor, live: Tensor) -> Tensor:
    """[B, S, D] → [B, T, D]: the mean over the places that hold each of [B, T] ids, or 0 if none does."""
    holds = ops.cast(
        ops.equal(ids[:, :, None], source_ids[:, None]) & live[:, None], values.dtype
    )  # [B, T, S]
    return (holds / ops.maximum(ops.sum(holds, 2, keepdims=True), 1)) @ values
