from typing import Any

import keras

from tfpipe.errors import check_integer
from tfpipe.layers.backend import Tensor
from tfpipe.layers.dense import dense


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

    def __init__(self, depth: int = 1, **kwargs: Any) -> None:
        check_integer("depth", depth, 1)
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
