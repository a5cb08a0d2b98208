import keras

from tfpipe.layers.backend import Tensor, has_tensorflow_kernel


class Dropout(keras.layers.Dropout):
    """Keras's, except that replicas do not share their masks."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return dropout(inputs, self.rate, self.seed_generator) if training and self.rate else inputs


@has_tensorflow_kernel
def dropout(inputs: Tensor, rate: float, seeds: keras.random.SeedGenerator) -> Tensor:
    """Without a shape, PyTorch would draw on its global generator, which no checkpoint holds."""
    return keras.random.dropout(inputs, rate, keras.ops.shape(inputs), seeds)
