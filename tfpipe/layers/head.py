import keras
import tensorflow as tf

from tfpipe.layers.decoder import Step


class Head(keras.layers.Layer):
    """From a decoder step to the vocabulary's distribution and, with a pointer, the logit of p_gen."""

    def __init__(
        self,
        vocab_size: int,
        emb_dim: int,
        hidden_dim: int,
        pointer: bool,
        dropout: float,
        name: str = "head",
    ) -> None:
        super().__init__(name=name)
        self.readout = keras.layers.Dense(hidden_dim, name="readout")
        self.dropout = keras.layers.Dropout(dropout, name="dropout")
        self.projection = keras.layers.Dense(vocab_size, name="projection")
        self.readout.build((None, 3 * hidden_dim))
        self.projection.build((None, hidden_dim))
        if pointer:
            self.switch = keras.layers.Dense(1, name="switch")
            self.switch.build((None, 4 * hidden_dim + emb_dim))
        self.built = True

    def call(self, step: Step, training: bool = False) -> tf.Tensor:
        """[N, V] log probabilities."""
        features = self.readout(tf.concat([step.hidden, step.context], -1))
        return tf.nn.log_softmax(self.projection(self.dropout(features, training=training)))

    def generate_logit(self, step: Step) -> tf.Tensor:
        """[N]"""
        return self.switch(tf.concat([step.context, step.cell, step.hidden, step.x], -1))[:, 0]
