from typing import Any

import keras
from keras import ops

from tfpipe.summarize.model.decoder import Step
from tfpipe.training.layers.backend import Tensor
from tfpipe.training.layers.common import Dropout, dense


class Head(keras.layers.Layer):
    """Turns a decoder step into the features to project on the vocabulary, and the logit of p_gen."""

    def __init__(
        self,
        vocab_size: int,
        emb_dim: int,
        hidden_dim: int,
        pointer: bool,
        tied: bool,
        dropout: float,
        dtype: Any,
    ) -> None:
        super().__init__(name="head", dtype=dtype, autocast=False)
        self._tied = tied
        self.readout = dense(3 * hidden_dim, emb_dim if tied else hidden_dim, "readout", dtype)
        self.dropout = Dropout(dropout, name="dropout", dtype=dtype)
        if tied:
            self.bias = self.add_weight(shape=(vocab_size,), initializer="zeros", name="bias")
        else:
            self.projection = dense(hidden_dim, vocab_size, "projection", dtype)
        if pointer:
            self.switch = dense(4 * hidden_dim + emb_dim, 1, "switch", dtype)
        self.built = True

    def call(self, step: Step, training: bool = False) -> Tensor:
        """[N, H]"""
        return self.dropout(self.readout(ops.concatenate([step.hidden, step.context], -1)), training=training)

    def kernel_and_bias(self, embedding: keras.Layer) -> list[Tensor]:
        """[H, V] and [V], of the projection."""
        if self._tied:
            weights = ops.transpose(embedding.embeddings), self.bias
        else:
            weights = self.projection.kernel, self.projection.bias
        return [ops.cast(ops.convert_to_tensor(weight), self.compute_dtype) for weight in weights]

    def generate_logit(self, step: Step) -> Tensor:
        """[N] float32."""
        logit = self.switch(ops.concatenate([step.context, step.cell, step.hidden, step.x], -1))
        return ops.cast(logit[:, 0], "float32")
