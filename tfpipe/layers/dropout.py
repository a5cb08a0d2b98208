import keras

from tfpipe.layers.backend import Tensor, seed_of_replica


class Dropout(keras.layers.Dropout):
    """Keras's, except that replicas do not share their masks."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not (training and self.rate):
            return inputs
        return keras.random.dropout(inputs, self.rate, seed=seed_of_replica(self.seed_generator))
