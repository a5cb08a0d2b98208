from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfpipe.layers.dense import dense

# Stands for log 0. Being finite, it keeps sums and gradients finite too.
LOG_ZERO = -1e9


class Memory(NamedTuple):
    """An encoded article, ready to be attended to."""

    states: tf.Tensor  # [B, S, D]
    keys: tf.Tensor  # [B, S, D]
    live: tf.Tensor  # [B, S] bool
    sees_coverage: tf.Tensor | None = None  # 0 hides it.


class Attention(keras.layers.Layer):
    """Additive attention over real positions, which can take coverage into account."""

    def __init__(self, dim: int, coverage: bool, dtype: Any) -> None:
        super().__init__(name="attention", dtype=dtype, autocast=False)
        self.key = dense(dim, dim, "key", dtype, use_bias=False)
        self.query = dense(dim, dim, "query", dtype)
        self.score_weights = self.add_weight(shape=(dim,), initializer="glorot_uniform", name="score")
        self.coverage_weights = None
        if coverage:
            self.coverage_weights = self.add_weight(shape=(dim,), initializer="zeros", name="coverage")
        self.built = True

    def remember(self, states: tf.Tensor, live: tf.Tensor) -> Memory:
        return Memory(states, self.key(states), live)

    def call(self, query: tf.Tensor, memory: Memory, coverage: tf.Tensor) -> tf.Tensor:
        """[B, D] and coverage [B, S] → the logarithm of attention, [B, S] float32."""
        if memory.sees_coverage is not None:
            coverage *= memory.sees_coverage
        weights = [self.score_weights, *([] if self.coverage_weights is None else [self.coverage_weights])]
        rest = (tf.cast(tf.convert_to_tensor(values), self.compute_dtype) for values in (coverage, *weights))
        scores = tf.cast(_scores(memory.keys, self.query(query), *rest), tf.float32)
        return tf.nn.log_softmax(tf.where(memory.live, scores, LOG_ZERO))


@tf.custom_gradient
def _scores(
    keys: tf.Tensor, query: tf.Tensor, coverage: tf.Tensor, weights: tf.Tensor, *coverage_weights: tf.Tensor
) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor | None]]]:
    """[B, S]. The [B, S, D] features are computed again for the gradient, instead of kept for every step."""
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
