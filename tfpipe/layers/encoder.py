import keras
import tensorflow as tf


class Encoder(keras.layers.Layer):
    """A bidirectional LSTM, whose final states two ReLU layers reduce to the decoder's first."""

    def __init__(self, input_dim: int, hidden_dim: int, name: str = "encoder") -> None:
        super().__init__(name=name)
        self.lstm = keras.layers.Bidirectional(
            keras.layers.LSTM(hidden_dim, return_sequences=True, return_state=True), name="lstm"
        )
        self.reduce_hidden = keras.layers.Dense(hidden_dim, "relu", name="reduce_hidden")
        self.reduce_cell = keras.layers.Dense(hidden_dim, "relu", name="reduce_cell")
        for layer in (self.lstm, self.lstm.forward_layer, self.lstm.backward_layer):
            layer.supports_masking = True  # They do, yet Keras warns of every mask that they do not.
        self.lstm.build((None, None, input_dim))
        self.reduce_hidden.build((None, 2 * hidden_dim))
        self.reduce_cell.build((None, 2 * hidden_dim))
        self.built = True

    def call(self, embedded: tf.Tensor, live: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """[B, S, E] and [B, S] bool → states [B, S, 2H], and the decoder's hidden and cell [B, H]."""
        states, forward_hidden, forward_cell, backward_hidden, backward_cell = self.lstm(embedded, mask=live)
        hidden = self.reduce_hidden(tf.concat([forward_hidden, backward_hidden], -1))
        cell = self.reduce_cell(tf.concat([forward_cell, backward_cell], -1))
        return states, hidden, cell
