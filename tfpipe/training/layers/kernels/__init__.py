"""TensorFlow's own forms of what is marked `has_tensorflow_kernel`: faster, smaller, or aware of replicas.

The plain forms say what each computes. Nothing here is imported on another backend.
"""

from tfpipe.training.layers.kernels.attention import attention_scores, unroll
from tfpipe.training.layers.kernels.lstm import read
from tfpipe.training.layers.kernels.platform import (
    dropout,
    fold,
    gather_in_rows,
    needs_static_shapes,
    require,
    sum_over_replicas,
)
from tfpipe.training.layers.kernels.softmax import Softmax

__all__ = [
    "Softmax",
    "attention_scores",
    "dropout",
    "fold",
    "gather_in_rows",
    "needs_static_shapes",
    "read",
    "require",
    "sum_over_replicas",
    "unroll",
]
