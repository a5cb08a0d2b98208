"""Keras's dense and dropout layers, as our models need them."""

from typing import Any

import keras

from tfpipe.training.layers.backend import Tensor, has_tensorflow_kernel


def dense(inputs: int, units: int, name: str, dtype: Any, **options: Any) -> keras.layers.Dense:
    """Built at once, so that a model has its weights before its first batch."""
    layer = keras.layers.Dense(units, name=name, dtype=dtype, **options)
    layer.build((None, inputs))
    return layer


class Dropout(keras.layers.Dropout):
    """Keras's dropout, except that replicas do not share their masks."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return dropout(inputs, self.rate, self.seed_generator) if training and self.rate else inputs


@has_tensorflow_kernel
def dropout(inputs: Tensor, rate: float, seeds: keras.random.SeedGenerator) -> Tensor:
    """Applies dropout. Without a shape, PyTorch would use its global generator, which is not saved."""
    return keras.random.dropout(inputs, rate, keras.ops.shape(inputs), seeds)
