import keras
import tensorflow as tf

from tfpipe.layers.fused_lstm import fused_lstm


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
        # On a GPU the stock layer has cuDNN, and XLA cannot compile the fused operation.
        if tf.config.list_logical_devices("GPU") or tf.__internal__.get_enclosing_xla_context():
            states, *finals = self.lstm(embedded, mask=live)
        else:
            states, *finals = self._fused(embedded, live)
        forward_hidden, forward_cell, backward_hidden, backward_cell = finals
        hidden = self.reduce_hidden(tf.concat([forward_hidden, backward_hidden], -1))
        cell = self.reduce_cell(tf.concat([forward_cell, backward_cell], -1))
        return states, hidden, cell

    def _fused(self, embedded: tf.Tensor, live: tf.Tensor) -> list[tf.Tensor]:
        """The same from the same weights, with one operation for each direction."""
        lengths = tf.math.count_nonzero(live, 1, dtype=tf.int32)
        last = tf.stack([lengths - 1, tf.range(tf.size(lengths))], 1)  # [B, 2]

        def mirrored(sequences: tf.Tensor) -> tf.Tensor:
            return tf.reverse_sequence(sequences, lengths, seq_axis=0, batch_axis=1)

        inputs = tf.transpose(embedded, [1, 0, 2])  # [S, B, E]
        forward = fused_lstm(self.lstm.forward_layer.cell, inputs)
        backward = fused_lstm(self.lstm.backward_layer.cell, mirrored(inputs))
        states = tf.transpose(tf.concat([forward[0], mirrored(backward[0])], -1), [1, 0, 2])
        return [states, *(tf.gather_nd(sequences, last) for sequences in (*forward, *backward))]
