from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfpipe.layers.attention import Attention, Memory
from tfpipe.layers.dense import dense


class Step(NamedTuple):
    """The decoder after one step: what the next step needs, and what the output layers read."""

    x: tf.Tensor  # [B, E]: the LSTM's input
    hidden: tf.Tensor  # [B, H]
    cell: tf.Tensor  # [B, H]
    context: tf.Tensor  # [B, 2H]
    log_attention: tf.Tensor  # [B, S]: float32 in any precision, as is the next
    coverage: tf.Tensor  # [B, S]: the sum of attention, this step's included


class Decoder(keras.layers.Layer):
    """One step of an attentive LSTM that is fed its previous context."""

    def __init__(self, input_dim: int, hidden_dim: int, coverage: bool, dtype: Any) -> None:
        super().__init__(name="decoder", dtype=dtype, autocast=False)
        self.merge = dense(input_dim + 2 * hidden_dim, input_dim, "merge", dtype)
        self.lstm = keras.layers.LSTMCell(hidden_dim, name="lstm", dtype=dtype)
        self.attention = Attention(2 * hidden_dim, coverage, dtype)
        self.lstm.build((None, input_dim))
        self.built = True

    def before_first_step(self, memory: Memory, hidden: tf.Tensor, cell: tf.Tensor) -> Step:
        x, context = (
            tf.zeros([tf.shape(hidden)[0], width], hidden.dtype)
            for width in (self.merge.units, memory.states.shape[-1])
        )
        no_attention = tf.zeros_like(memory.live, tf.float32)
        return Step(x, hidden, cell, context, no_attention, no_attention)

    def call(self, embedded: tf.Tensor, previous: Step, memory: Memory) -> Step:
        x = self.merge(tf.concat([embedded, previous.context], -1))
        _, (hidden, cell) = self.lstm(x, [previous.hidden, previous.cell])
        log_attention = self.attention(tf.concat([cell, hidden], -1), memory, previous.coverage)
        attention = tf.exp(log_attention)  # [B, S]
        context = tf.matmul(tf.cast(attention, x.dtype)[:, None], memory.states)[:, 0]  # [B, 2H]
        return Step(x, hidden, cell, context, log_attention, previous.coverage + attention)

    def unroll(self, embedded: tf.Tensor, first: Step, memory: Memory) -> Step:
        """All steps for [T, B, E] inputs, each tensor with a leading T.

        Through the contexts, every step would add a [B, S, 2H] gradient to the states. So the loop does not
        see them as inputs: zeros added to its contexts collect the gradients, for one product afterwards.
        """

        @tf.custom_gradient
        def taps(states: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            zeros = tf.zeros([tf.shape(embedded)[0], tf.shape(states)[0], states.shape[-1]], states.dtype)
            return zeros, lambda upstream: tf.einsum(
                "tbs,tbd->bsd", tf.cast(tf.exp(steps.log_attention), states.dtype), upstream
            )

        def advance(previous: Step, inputs: tuple[tf.Tensor, tf.Tensor]) -> Step:
            word, tap = inputs
            step = self(word, previous, memory._replace(states=tf.stop_gradient(memory.states)))
            return step._replace(context=step.context + tap)

        steps: Step = tf.scan(advance, (embedded, taps(memory.states)), first)
        return steps
