"""A bidirectional LSTM with the weights of Keras's own, which each backend runs in its fastest way."""

import importlib
from collections.abc import Iterator, Sequence
from typing import Any

import keras

from tfpipe.training.layers.backend import BACKEND, Tensor, has_tensorflow_kernel

_FASTER = importlib.import_module(f"{__package__}.lstm_on_{BACKEND}") if BACKEND in ("jax", "torch") else None


def bidirectional_lstm(input_dim: int, units: int, name: str, dtype: Any) -> keras.layers.Bidirectional:
    """Builds a bidirectional LSTM, with the options that cuDNN takes."""
    one_way = keras.layers.LSTM(units, return_sequences=True, return_state=True, dtype=dtype)
    lstm = keras.layers.Bidirectional(one_way, name=name, dtype=dtype)
    for layer in (lstm, lstm.forward_layer, lstm.backward_layer):
        layer.supports_masking = True  # They do, yet Keras warns of every mask that they do not.
    lstm.build((None, None, input_dim))
    return lstm


@has_tensorflow_kernel
def read(
    lstm: keras.layers.Bidirectional, inputs: Tensor, live: Tensor, first: Sequence[Tensor]
) -> list[Tensor]:
    """[B, S, E] and [B, S] bool → the states [B, S, 2H], and each direction's last hidden and cell [B, H].

    `first` are four such last states, to start from, or none. Every row needs a live position, and has its
    padding at the end.
    """
    if _FASTER:
        return _FASTER.read(lstm, inputs, live, first)
    return list(lstm(inputs, initial_state=list(first) or None, mask=live))


def stock_lstms(layer: keras.Layer) -> Iterator[keras.layers.LSTM]:
    """Those within `layer`, at any depth."""
    for inner in vars(layer).values():
        if isinstance(inner, keras.layers.LSTM):
            yield inner
        elif isinstance(inner, keras.Layer):
            yield from stock_lstms(inner)
