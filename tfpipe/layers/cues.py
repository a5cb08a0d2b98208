"""What an article shows of a word, whether or not the vocabulary has it."""

import tensorflow as tf

from tfpipe.text.shapes import SHAPES

_MOST_USES = 4
NUM_CUES = len(SHAPES) + 2 * _MOST_USES


def word_cues(source_ids: tf.Tensor, shapes: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """[B, S] → [B, S, NUM_CUES]: each word's shape, its number of uses, and if this is the first."""
    order = tf.argsort(source_ids, stable=True)
    in_order = tf.gather(source_ids, order, batch_dims=1)
    starts, ends = (tf.searchsorted(in_order, source_ids, side) for side in ("left", "right"))
    is_first = tf.gather(order, starts, batch_dims=1) == tf.range(tf.shape(source_ids)[1])
    uses = tf.minimum(ends - starts, _MOST_USES) - 1 + _MOST_USES * tf.cast(is_first, tf.int32)
    return tf.concat(
        [tf.one_hot(shapes, len(SHAPES), dtype=dtype), tf.one_hot(uses, 2 * _MOST_USES, dtype=dtype)], 2
    )


def mean_at_words(values: tf.Tensor, ids: tf.Tensor, source_ids: tf.Tensor, live: tf.Tensor) -> tf.Tensor:
    """[B, S, D] → [B, T, D]: the mean over the places that hold each of [B, T] ids, or 0 if none does."""
    holds = tf.cast((ids[:, :, None] == source_ids[:, None]) & live[:, None], values.dtype)  # [B, T, S]
    return (holds / tf.maximum(tf.reduce_sum(holds, 2, keepdims=True), 1)) @ values
