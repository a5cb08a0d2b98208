from typing import Any

import keras
from keras import ops

from tfpipe.layers.attention import LOG_ZERO
from tfpipe.layers.backend import Tensor, fold
from tfpipe.layers.dense import dense


@keras.saving.register_keras_serializable("tfpipe")
class WordByWordAttention(keras.layers.Layer):
    """Attends to one text anew for each word of another (Rocktäschel et al., 2016).

    For the word at t, with the state hₜ, the scores over the other text's states Y are
    w · tanh(W_y Y + W_h hₜ + W_r rₜ₋₁). What has been read so far becomes rₜ = aₜ Y + tanh(W_t rₜ₋₁), where
    aₜ is the softmax of the scores. The layer returns r after each row's last word, as [batch, width].
    Its constructor takes only the arguments of any Keras layer, such as `name`.

    Example:
        ```python
        attention = tfpipe.layers.WordByWordAttention()
        read = attention(premise_states, hypothesis_states, premise_live, hypothesis_live)
        ```
    """

    def build(self, states_shape: tuple[Any, ...], queries_shape: tuple[Any, ...]) -> None:
        width, dtype = states_shape[-1], self.dtype_policy
        self.key = dense(width, width, "key", dtype, use_bias=False)  # W_y
        self.query = dense(queries_shape[-1], width, "query", dtype)  # W_h
        self.feedback = dense(width, 2 * width, "feedback", dtype, use_bias=False)  # W_r beside W_t
        self.score = dense(width, 1, "score", dtype, use_bias=False)  # w

    def call(self, states: Tensor, queries: Tensor, live: Tensor, live_queries: Tensor) -> Tensor:
        """Reads `states` once for each of `queries`.

        Args:
            states: The text that is attended to, as [batch, length, width].
            queries: The other text, as [batch, words, any width].
            live: Bool [batch, length], false on padding.
            live_queries: Bool [batch, words], false on padding.

        Returns:
            What has been read after the last live query, as [batch, width].
        """
        keys = self.key(states)  # [B, S, D]

        def advance(read: Tensor, word: tuple[Tensor, Tensor]) -> Tensor:
            query, is_live = word  # [B, D] and [B]
            for_scores, carried = ops.split(self.feedback(read), 2, -1)
            scores = self.score(ops.tanh(keys + (query + for_scores)[:, None]))[..., 0]  # [B, S]
            attention = ops.softmax(ops.where(live, ops.cast(scores, "float32"), LOG_ZERO))
            context = ops.matmul(ops.cast(attention, read.dtype)[:, None], states)[:, 0]  # [B, D]
            return ops.where(is_live[:, None], context + ops.tanh(carried), read)

        words = ops.transpose(self.query(queries), (1, 0, 2)), ops.transpose(live_queries)
        return fold(advance, ops.zeros_like(states[:, 0]), words)

    def compute_mask(self, inputs: Tensor, mask: Tensor = None) -> None:
        """The output has no time axis, and so no mask. Without this method, Keras warns of that."""

    def compute_output_shape(self, states_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return states_shape[0], states_shape[-1]
