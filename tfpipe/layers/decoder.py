from typing import NamedTuple

import keras
import tensorflow as tf

from tfpipe.layers.attention import Attention, Memory


class Step(NamedTuple):
    """The decoder after one step: what the next step needs, and what the output layers read."""

    x: tf.Tensor  # [B, E]: the LSTM's input
    hidden: tf.Tensor  # [B, H]
    cell: tf.Tensor  # [B, H]
    context: tf.Tensor  # [B, 2H]
    log_attention: tf.Tensor  # [B, S]
    coverage: tf.Tensor  # [B, S]: the sum of attention, this step's included


class Decoder(keras.layers.Layer):
    """One step of an attentive LSTM that is fed its previous context."""

    def __init__(self, input_dim: int, hidden_dim: int, coverage: bool, name: str = "decoder") -> None:
        super().__init__(name=name)
        self.merge = keras.layers.Dense(input_dim, name="merge")
        self.lstm = keras.layers.LSTMCell(hidden_dim, name="lstm")
        self.attention = Attention(2 * hidden_dim, coverage)
        self.merge.build((None, input_dim + 2 * hidden_dim))
        self.lstm.build((None, input_dim))
        self.built = True

    def before_first_step(self, memory: Memory, hidden: tf.Tensor, cell: tf.Tensor) -> Step:
        x = tf.zeros([tf.shape(hidden)[0], self.merge.units], hidden.dtype)
        no_attention = tf.zeros_like(memory.live, hidden.dtype)
        return Step(x, hidden, cell, tf.zeros_like(memory.states[:, 0]), no_attention, no_attention)

    def call(self, embedded: tf.Tensor, previous: Step, memory: Memory) -> Step:
        x = self.merge(tf.concat([embedded, previous.context], -1))
        _, (hidden, cell) = self.lstm(x, [previous.hidden, previous.cell])
        log_attention = self.attention(tf.concat([cell, hidden], -1), memory, previous.coverage)
        attention = tf.exp(log_attention)  # [B, S]
        context = tf.matmul(attention[:, None], memory.states)[:, 0]  # [B, 2H]
        return Step(x, hidden, cell, context, log_attention, previous.coverage + attention)
