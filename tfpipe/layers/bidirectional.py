"""A stock bidirectional LSTM, run in whichever way is fastest where it is."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfpipe.layers.fused_lstm import fused_lstm
from tfpipe.layers.platform import is_plain_cpu


def bidirectional_lstm(input_dim: int, units: int, name: str, dtype: Any) -> keras.layers.Bidirectional:
    """Its options are those that cuDNN takes."""
    one_way = keras.layers.LSTM(units, return_sequences=True, return_state=True, dtype=dtype)
    lstm = keras.layers.Bidirectional(one_way, name=name, dtype=dtype)
    for layer in (lstm, lstm.forward_layer, lstm.backward_layer):
        layer.supports_masking = True  # They do, yet Keras warns of every mask that they do not.
    lstm.build((None, None, input_dim))
    return lstm


def read(
    lstm: keras.layers.Bidirectional, inputs: tf.Tensor, live: tf.Tensor, first: Sequence[tf.Tensor] = ()
) -> list[tf.Tensor]:
    """[B, S, E] and [B, S] bool → the states [B, S, 2H], and each direction's last hidden and cell [B, H].

    `first` are four such last states, to start from. Every row needs a live position.
    """
    if not is_plain_cpu() or lstm.compute_dtype != "float32":
        return list(lstm(inputs, initial_state=list(first) or None, mask=live))
    lengths = tf.math.count_nonzero(live, 1, dtype=tf.int32)
    last = tf.stack([lengths - 1, tf.range(tf.size(lengths))], 1)  # [B, 2]
    first = first or [tf.zeros([tf.size(lengths), lstm.forward_layer.units])] * 4

    def mirrored(sequences: tf.Tensor) -> tf.Tensor:
        return tf.reverse_sequence(sequences, lengths, seq_axis=0, batch_axis=1)

    inputs = tf.transpose(inputs, [1, 0, 2])  # [S, B, E]
    forward = fused_lstm(lstm.forward_layer.cell, inputs, first[:2])
    backward = fused_lstm(lstm.backward_layer.cell, mirrored(inputs), first[2:])
    states = tf.transpose(tf.concat([forward[0], mirrored(backward[0])], -1), [1, 0, 2])
    return [states, *(tf.gather_nd(sequences, last) for sequences in (*forward, *backward))]


def choose_kernels(layer: keras.Layer, xla: bool) -> None:
    """XLA cannot compile cuDNN's LSTM, so beside a GPU Keras turns XLA off for a model that may use it."""
    for inner in vars(layer).values():
        if isinstance(inner, keras.layers.LSTM):
            inner.use_cudnn, inner.supports_jit = False if xla else "auto", xla or inner.supports_jit
        elif isinstance(inner, keras.Layer):
            choose_kernels(inner, xla)
