from typing import Any, NamedTuple

import keras
from keras import ops

from tfpipe.layers.backend import Tensor
from tfpipe.layers.bidirectional import bidirectional_lstm, read

Text = tuple[Tensor, Tensor]  # [B, S, E] and [B, S] bool


class Reading(NamedTuple):
    states: Tensor  # [B, S, 2H]
    summary: Tensor  # [B, 2H]


class ConditionalEncoder(keras.layers.Layer):
    """Two bidirectional LSTMs. The second starts where the first ends. A summary is a last state."""

    def __init__(self, input_dim: int, hidden_dim: int, dtype: Any) -> None:
        super().__init__(name="encoder", dtype=dtype)
        self.first = bidirectional_lstm(input_dim, hidden_dim, "first", dtype)
        self.second = bidirectional_lstm(input_dim, hidden_dim, "second", dtype)
        self.built = True

    def call(self, one: Text, other: Text) -> tuple[Reading, Reading]:
        first = read(self.first, *one, ())
        second = read(self.second, *other, first[1:])
        return _reading(*first), _reading(*second)


def _reading(states: Tensor, *finals: Tensor) -> Reading:
    return Reading(states, ops.concatenate(finals[::2], -1))
