from typing import NamedTuple

import keras
import tensorflow as tf

# Stands for log 0. Being finite, it keeps sums and gradients finite too.
LOG_ZERO = -1e9


class Memory(NamedTuple):
    """An encoded article, ready to be attended to."""

    states: tf.Tensor  # [B, S, D]
    keys: tf.Tensor  # [B, S, D]
    live: tf.Tensor  # [B, S] bool


class Attention(keras.layers.Layer):
    """Additive attention over real positions, which can take coverage into account."""

    def __init__(self, dim: int, coverage: bool, name: str = "attention") -> None:
        super().__init__(name=name)
        self.key = keras.layers.Dense(dim, use_bias=False, name="key")
        self.query = keras.layers.Dense(dim, name="query")
        self.key.build((None, dim))
        self.query.build((None, dim))
        self.score_weights = self.add_weight(shape=(dim,), initializer="glorot_uniform", name="score")
        self.coverage_weights = None
        if coverage:
            self.coverage_weights = self.add_weight(shape=(dim,), initializer="zeros", name="coverage")
        self.built = True

    def remember(self, states: tf.Tensor, live: tf.Tensor) -> Memory:
        return Memory(states, self.key(states), live)

    def call(self, query: tf.Tensor, memory: Memory, coverage: tf.Tensor) -> tf.Tensor:
        """[B, D] and coverage [B, S] → the logarithm of attention, [B, S]."""
        features = memory.keys + self.query(query)[:, None]  # [B, S, D]
        if self.coverage_weights is not None:
            features += coverage[:, :, None] * self.coverage_weights
        scores = tf.tensordot(tf.tanh(features), tf.convert_to_tensor(self.score_weights), 1)  # [B, S]
        return tf.nn.log_softmax(tf.where(memory.live, scores, LOG_ZERO))
