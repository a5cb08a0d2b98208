from typing import Any

import keras
from keras import ops

from tfpipe.layers.attention import Attention
from tfpipe.layers.backend import Tensor
from tfpipe.layers.conditional_encoder import ConditionalEncoder, Reading, Text


class AttentiveEncoder(keras.layers.Layer):
    """A conditional encoder in which a text's summary is what the other's last state attends to in it."""

    def __init__(self, input_dim: int, hidden_dim: int, dtype: Any) -> None:
        super().__init__(name="encoder", dtype=dtype)
        self.conditional = ConditionalEncoder(input_dim, hidden_dim, dtype)
        self.attention = Attention(2 * hidden_dim, False, dtype)
        self.built = True

    def call(self, one: Text, other: Text) -> tuple[Reading, Reading]:
        first, second = self.conditional(one, other)
        return self._attend(first, one[1], second.summary), self._attend(second, other[1], first.summary)

    def _attend(self, text: Reading, live: Tensor, query: Tensor) -> Reading:
        memory = self.attention.remember(text.states, live)
        weights = ops.exp(self.attention(query, memory, ops.zeros_like(live, "float32")))  # [B, S]
        return Reading(text.states, ops.matmul(ops.cast(weights, query.dtype)[:, None], text.states)[:, 0])
