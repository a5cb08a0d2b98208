from typing import Any, NamedTuple

import keras
from keras import ops

from tfpipe.training.layers.attention import Attention, Memory
from tfpipe.training.layers.backend import Tensor, has_tensorflow_kernel, steps_at_once
from tfpipe.training.layers.common import dense


class Step(NamedTuple):
    """The decoder after one step: what the next step needs, and what the output layers read."""

    x: Tensor  # [B, E]: the LSTM's input
    hidden: Tensor  # [B, H]
    cell: Tensor  # [B, H]
    context: Tensor  # [B, 2H]
    log_attention: Tensor  # [B, S]: float32 in any precision, as is the next
    coverage: Tensor  # [B, S]: the sum of attention, this step's included


class Decoder(keras.layers.Layer):
    """One step of an attentive LSTM that is fed its previous context."""

    def __init__(self, input_dim: int, hidden_dim: int, coverage: bool, dtype: Any) -> None:
        super().__init__(name="decoder", dtype=dtype, autocast=False)
        self.merge = dense(input_dim + 2 * hidden_dim, input_dim, "merge", dtype)
        self.lstm = keras.layers.LSTMCell(hidden_dim, name="lstm", dtype=dtype)
        self.attention = Attention(2 * hidden_dim, coverage, dtype)
        self.lstm.build((None, input_dim))
        self.built = True

    def before_first_step(self, memory: Memory, hidden: Tensor, cell: Tensor) -> Step:
        x, context = (
            ops.zeros([ops.shape(hidden)[0], width], hidden.dtype)
            for width in (self.merge.units, memory.states.shape[-1])
        )
        no_attention = ops.zeros_like(memory.live, "float32")
        return Step(x, hidden, cell, context, no_attention, no_attention)

    def call(self, embedded: Tensor, previous: Step, memory: Memory) -> Step:
        x = self.merge(ops.concatenate([embedded, previous.context], -1))
        _, (hidden, cell) = self.lstm(x, [previous.hidden, previous.cell])
        log_attention = self.attention(ops.concatenate([cell, hidden], -1), memory, previous.coverage)
        attention = ops.exp(log_attention)  # [B, S]
        context = ops.matmul(ops.cast(attention, x.dtype)[:, None], memory.states)[:, 0]  # [B, 2H]
        return Step(x, hidden, cell, context, log_attention, previous.coverage + attention)


@has_tensorflow_kernel
def unroll(decoder: Decoder, embedded: Tensor, first: Step, memory: Memory) -> Step:
    """All steps for [T, B, E] inputs, each tensor with a leading T."""

    def advance(previous: Step, word: Tensor) -> tuple[Step, Step]:
        step = decoder(word, previous, memory)
        return step, step

    return ops.scan(advance, first, embedded, unroll=steps_at_once())[1]
