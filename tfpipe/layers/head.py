from typing import Any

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
        """[N, V] probabilities."""
        return tf.nn.softmax(self.projection(self._features(step, training)))

    def judge(self, step: Step, ids: tf.Tensor, training: bool) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The [N] log probabilities of `ids`. Also, with no gradient, all probabilities and their argmax."""
        kernel, bias = map(tf.convert_to_tensor, (self.projection.kernel, self.projection.bias))
        return _log_softmax_at(self._features(step, training), kernel, bias, ids)

    def _features(self, step: Step, training: bool) -> tf.Tensor:
        return self.dropout(self.readout(tf.concat([step.hidden, step.context], -1)), training=training)

    def generate_logit(self, step: Step) -> tf.Tensor:
        """[N]"""
        return self.switch(tf.concat([step.context, step.cell, step.hidden, step.x], -1))[:, 0]


def _log_softmax_at(
    features: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, ids: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """It makes one [N, V] tensor, where autodiff makes five."""
    fixed = [tf.stop_gradient(tensor) for tensor in (features, kernel, bias)]
    probs = tf.nn.softmax(tf.nn.bias_add(tf.matmul(fixed[0], fixed[1]), fixed[2]))  # [N, V]
    favourites = tf.argmax(probs, 1, tf.int32)

    @tf.custom_gradient
    def chosen(features: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Any]:
        columns, favourite_columns = (tf.transpose(tf.gather(kernel, at, axis=1)) for at in (ids, favourites))
        # The favourite's probability cannot underflow, so the others are told from their logits' distance.
        distance = tf.reduce_sum(features * (columns - favourite_columns), 1)
        distance += tf.gather(bias, ids) - tf.gather(bias, favourites)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            weighted = features * upstream[:, None]  # [N, H]
            cells = tf.stack(tf.meshgrid(tf.range(kernel.shape[0]), ids), -1)  # [N, H, 2]
            return (
                upstream[:, None] * (columns - tf.matmul(probs, kernel, transpose_b=True)),
                tf.tensor_scatter_nd_add(tf.matmul(-weighted, probs, transpose_a=True), cells, weighted),
                tf.tensor_scatter_nd_add(tf.matmul(-upstream[None], probs)[0], ids[:, None], upstream),
            )

        return distance + tf.math.log(tf.gather(probs, favourites, batch_dims=1)), gradient

    return chosen(features, kernel, bias), probs, favourites
