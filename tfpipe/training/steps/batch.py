from collections.abc import Mapping
from typing import Any

import keras

from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import SAMPLE_WEIGHT

BATCHES_APPLIED = "batches_applied"  # The key by which JAX's and PyTorch's steps bring the optimizer's count.


def batch_of(data: Any) -> Any:
    """What `fit` gives a step, as one dict. A third element is the batch's `sample_weight`."""
    batch, _, weights = keras.utils.unpack_x_y_sample_weight(data)
    if weights is None or not isinstance(batch, Mapping):
        return batch
    if SAMPLE_WEIGHT.name in batch:
        raise ConfigError("The batch has a sample_weight, and another comes beside it. Give one of them.")
    return {**batch, SAMPLE_WEIGHT.name: keras.ops.convert_to_tensor(weights)}


def is_text(tensor: Any) -> bool:
    """Whether it is an array, a tensor or a spec of strings."""
    dtype = getattr(tensor, "dtype", None)
    return getattr(dtype, "name", "").startswith(("object", "str", "bytes"))
