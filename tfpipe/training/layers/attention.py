from typing import Any, NamedTuple

import keras
from keras import ops

from tfpipe.training.layers.backend import Tensor, has_tensorflow_kernel
from tfpipe.training.layers.common import dense

# Stands for log 0. Being finite, it keeps sums and gradients finite too.
LOG_ZERO = -1e9


class Memory(NamedTuple):
    """An encoded text, ready to be attended to."""

    states: Tensor  # [B, S, D]
    keys: Tensor  # [B, S, D]
    live: Tensor  # [B, S] bool
    sees_coverage: Tensor | None = None  # 0 hides it.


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

    def remember(self, states: Tensor, live: Tensor) -> Memory:
        return Memory(states, self.key(states), live)

    def call(self, query: Tensor, memory: Memory, coverage: Tensor) -> Tensor:
        """[B, D] and coverage [B, S] → the logarithm of attention, [B, S] float32."""
        if memory.sees_coverage is not None:
            coverage = coverage * memory.sees_coverage
        weights = [self.score_weights, *([] if self.coverage_weights is None else [self.coverage_weights])]
        rest = (
            ops.cast(ops.convert_to_tensor(values), self.compute_dtype) for values in (coverage, *weights)
        )
        scores = ops.cast(attention_scores(memory.keys, self.query(query), *rest), "float32")
        return ops.log_softmax(ops.where(memory.live, scores, LOG_ZERO))


@has_tensorflow_kernel
def attention_scores(keys: Tensor, query: Tensor, coverage: Tensor, *weights: Tensor) -> Tensor:
    """[B, S]. The [B, S, D] features are computed again for the gradient, instead of kept for every step."""
    return keras.remat(_scores)(keys, query, coverage, *weights)


def _scores(keys: Tensor, query: Tensor, coverage: Tensor, v: Tensor, w_c: Tensor = None) -> Tensor:
    """e = v · tanh(W_h h + W_s s + w_c c + b)"""
    features = keys + query[:, None]
    if w_c is not None:
        features = features + coverage[:, :, None] * w_c
    return ops.matmul(ops.tanh(features), v)
