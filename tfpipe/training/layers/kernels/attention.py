"""Attention and the decoder's loop, with gradients of their own."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf


@tf.custom_gradient
def attention_scores(
    keys: tf.Tensor, query: tf.Tensor, coverage: tf.Tensor, weights: tf.Tensor, *coverage_weights: tf.Tensor
) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor | None]]]:
    """Returns the [B, S] scores. The gradient computes the [B, S, D] features again."""
    dim = weights.shape[0]

    def features() -> tf.Tensor:
        total = keys + query[:, None]
        for vector in coverage_weights:
            total += coverage[:, :, None] * vector
        return tf.reshape(tf.tanh(total), [-1, dim])  # [B·S, D]

    def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
        upstream = tf.reshape(upstream, [-1, 1])
        with tf.control_dependencies([upstream]):
            squashed = features()
        of_weights = tf.matmul(upstream, squashed, transpose_a=True)[0]
        flat = tf.raw_ops.TanhGrad(y=squashed, dy=upstream * weights)  # [B·S, D]
        of_keys = tf.reshape(flat, tf.shape(keys))
        of_query = tf.matmul(tf.ones_like(coverage)[:, None], of_keys)[:, 0]  # Faster than reduce_sum.
        if not coverage_weights:
            return [of_keys, of_query, None, of_weights]
        of_coverage = tf.reshape(tf.linalg.matvec(flat, coverage_weights[0]), tf.shape(coverage))
        return [of_keys, of_query, of_coverage, of_weights, tf.matmul(tf.reshape(coverage, [1, -1]), flat)[0]]

    return tf.reshape(tf.linalg.matvec(features(), weights), tf.shape(coverage)), gradient


def unroll(decoder: keras.Layer, embedded: tf.Tensor, first: Any, memory: Any) -> Any:
    """Through the contexts, every step would add a [B, S, 2H] gradient to the states.

    So the loop does not see them as inputs: zeros added to its contexts collect the gradients, for one
    product afterwards.
    """

    @tf.custom_gradient
    def taps(states: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        zeros = tf.zeros([tf.shape(embedded)[0], tf.shape(states)[0], states.shape[-1]], states.dtype)
        return zeros, lambda upstream: tf.einsum(
            "tbs,tbd->bsd", tf.cast(tf.exp(steps.log_attention), states.dtype), upstream
        )

    def advance(previous: Any, inputs: tuple[tf.Tensor, tf.Tensor]) -> Any:
        word, tap = inputs
        step = decoder(word, previous, memory._replace(states=tf.stop_gradient(memory.states)))
        return step._replace(context=step.context + tap)

    steps = tf.scan(advance, (embedded, taps(memory.states)), first)
    return steps
