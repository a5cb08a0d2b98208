"""The layers of the readers."""

from typing import Any, NamedTuple

import keras
from keras import ops

from tfpipe.core.checks import Positive, checked
from tfpipe.training.layers.attention import LOG_ZERO, Attention
from tfpipe.training.layers.backend import Tensor, fold
from tfpipe.training.layers.bidirectional import bidirectional_lstm, read
from tfpipe.training.layers.common import dense

Text = tuple[Tensor, Tensor]  # [B, S, E] and [B, S] bool


class Reading(NamedTuple):
    states: Tensor  # [B, S, 2H]
    summary: Tensor  # [B, 2H]


class ConditionalEncoder(keras.layers.Layer):
    """Two bidirectional LSTMs. The second starts where the first ends. A summary is a last state."""

    def __init__(self, input_dim: int, hidden_dim: int, dtype: Any) -> None:
        super().__init__(name="encoder", dtype=dtype)
        self.first = bidirectional_lstm(input_dim, hidden_dim, "first", dtype)
        self.second = bidirectional_lstm(input_dim, hidden_dim, "second", dtype)
        self.built = True

    def call(self, one: Text, other: Text) -> tuple[Reading, Reading]:
        first = read(self.first, *one, ())
        second = read(self.second, *other, first[1:])
        return _reading(*first), _reading(*second)


def _reading(states: Tensor, *finals: Tensor) -> Reading:
    return Reading(states, ops.concatenate(finals[::2], -1))


class AttentiveEncoder(keras.layers.Layer):
    """A conditional encoder in which a text's summary is what the other's last state attends to in it."""

    def __init__(self, input_dim: int, hidden_dim: int, dtype: Any) -> None:
        super().__init__(name="encoder", dtype=dtype)
        self.conditional = ConditionalEncoder(input_dim, hidden_dim, dtype)
        self.attention = Attention(2 * hidden_dim, False, dtype)
        self.built = True

    def call(self, one: Text, other: Text) -> tuple[Reading, Reading]:
        first, second = self.conditional(one, other)
        return self._attend(first, one[1], second.summary), self._attend(second, other[1], first.summary)

    def _attend(self, text: Reading, live: Tensor, query: Tensor) -> Reading:
        memory = self.attention.remember(text.states, live)
        weights = ops.exp(self.attention(query, memory, ops.zeros_like(live, "float32")))  # [B, S]
        return Reading(text.states, ops.matmul(ops.cast(weights, query.dtype)[:, None], text.states)[:, 0])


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


@keras.saving.register_keras_serializable("tfpipe")
class Highway(keras.layers.Layer):
    """Highway layers (Srivastava et al., 2015): y = t · relu(W x + b) + (1 - t) · x, with a learnt gate t.

    It takes a tensor of shape [..., width], and returns one of the same shape. The gates start out
    mostly shut, so that a deep stack first passes its input on.

    Example:
        ```python
        highway = tfpipe.layers.Highway(depth=2)
        outputs = highway(embedded)
        ```

    Args:
        depth: The number of layers.
        **kwargs: Those of any Keras layer, such as `name`.

    Raises:
        ConfigError: If `depth` is not a whole number from 1 up.
    """

    @checked
    def __init__(self, depth: Positive = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.depth, self.supports_masking = depth, True

    def build(self, input_shape: tuple[Any, ...]) -> None:
        width, dtype, shut = input_shape[-1], self.dtype_policy, keras.initializers.Constant(-1)
        self.transforms = [
            dense(width, width, f"transform_{n}", dtype, activation="relu") for n in range(self.depth)
        ]
        self.gates = [
            dense(width, width, f"gate_{n}", dtype, activation="sigmoid", bias_initializer=shut)
            for n in range(self.depth)
        ]

    def call(self, x: Tensor) -> Tensor:
        for transform, gate in zip(self.transforms, self.gates, strict=True):
            x = x + gate(x) * (transform(x) - x)
        return x

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"depth": self.depth}
