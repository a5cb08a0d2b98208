"""Text is handled by TensorFlow on any backend. This lets that code call a model."""

import importlib
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfpipe.training.layers.backend import BACKEND

Function = Callable[[Any], Any]

_NARROWEST = 32


def traced(function: Callable[..., Any], *specs: Any) -> Callable[..., Any]:
    """Traces a `function` that uses a model into one graph, if Keras's backend is TensorFlow."""
    return tf.function(function, specs, autograph=False) if BACKEND == "tensorflow" else function


def bridged(function: Function, model: keras.Model) -> Function:
    """Makes a `function` of the backend's tensors take and give TensorFlow's. All have their rows first.

    On JAX it is compiled for a few sizes only, and must take zeros at the end of any other axis for padding.
    """
    if BACKEND == "tensorflow":
        return function
    run = _on_jax(function, model) if BACKEND == "jax" else _on_torch(function)

    def call(inputs: dict[str, tf.Tensor]) -> Any:
        rows = len(next(iter(inputs.values())))
        outputs = run({name: tensor.numpy() for name, tensor in inputs.items()})
        return tf.nest.map_structure(lambda it: tf.constant(keras.ops.convert_to_numpy(it)[:rows]), outputs)

    return call


def _on_torch(function: Function) -> Function:
    without_gradients = importlib.import_module("torch").no_grad()(function)
    return lambda inputs: without_gradients(keras.tree.map_structure(keras.ops.convert_to_tensor, inputs))


def _on_jax(function: Function, model: keras.Model) -> Function:
    @importlib.import_module("jax").jit
    def pure(values: list[Any], inputs: Any) -> Any:
        with keras.StatelessScope(list(zip(model.variables, values, strict=True))):
            return function(inputs)

    def run(inputs: dict[str, Any]) -> Any:
        model.state_sync()  # During an epoch, `fit` holds the weights.
        return pure(
            [variable.value for variable in model.variables], keras.tree.map_structure(_padded, inputs)
        )

    return run


def _padded(array: Any) -> Any:
    """Up to a power of two on each axis: with copies of the last row, and otherwise with zeros."""
    rows, *others = array.shape
    array = array[np.minimum(np.arange(_power_of_two(rows)), rows - 1)]
    return np.pad(array, [(0, 0), *((0, _power_of_two(max(size, _NARROWEST)) - size) for size in others)])


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
