from typing import Any

import keras
from keras import ops

from tfpipe.training.layers.backend import Tensor
from tfpipe.training.layers.bidirectional import bidirectional_lstm, read
from tfpipe.training.layers.common import dense


class Encoder(keras.layers.Layer):
    """A bidirectional LSTM, whose final states two ReLU layers reduce to the decoder's first."""

    def __init__(self, input_dim: int, hidden_dim: int, dtype: Any) -> None:
        super().__init__(name="encoder", dtype=dtype)
        self.lstm = bidirectional_lstm(input_dim, hidden_dim, "lstm", dtype)
        self.reduce_hidden = dense(2 * hidden_dim, hidden_dim, "reduce_hidden", dtype, activation="relu")
        self.reduce_cell = dense(2 * hidden_dim, hidden_dim, "reduce_cell", dtype, activation="relu")
        self.built = True

    def call(self, embedded: Tensor, live: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[B, S, E] and [B, S] bool → states [B, S, 2H], and the decoder's hidden and cell [B, H]."""
        states, forward_hidden, forward_cell, backward_hidden, backward_cell = read(
            self.lstm, embedded, live, ()
        )
        hidden = self.reduce_hidden(ops.concatenate([forward_hidden, backward_hidden], -1))
        cell = self.reduce_cell(ops.concatenate([forward_cell, backward_cell], -1))
        return states, hidden, cell
