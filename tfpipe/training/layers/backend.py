"""The little that differs between Keras's backends. All else is `keras.ops`."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import keras

from tfpipe.core.errors import ConfigError

Tensor = Any  # Of whichever backend Keras runs on.
Function = TypeVar("Function", bound=Callable[..., Any])

BACKEND = keras.backend.backend()
# On a GPU, TensorFlow does most int32 work on the host. JAX has no int64 by default.
ID_DTYPE = "int64" if BACKEND == "tensorflow" else "int32"

_KERNELS = importlib.import_module("tfpipe.training.layers.kernels") if BACKEND == "tensorflow" else None


def has_tensorflow_kernel(plain: Function) -> Function:
    """On TensorFlow, its namesake in `kernels` runs in its place."""

    @functools.wraps(plain, updated=())
    def chosen(*args: Any) -> Any:
        return (getattr(_KERNELS, plain.__name__) if _KERNELS else plain)(*args)

    return cast(Function, chosen)


def steps_at_once() -> int:
    """How far to unroll a long `scan`. On a GPU, JAX then fuses across steps. A CPU gains nothing."""
    return 4 if BACKEND == "jax" and importlib.import_module("jax").default_backend() == "gpu" else 1


@has_tensorflow_kernel
def needs_static_shapes() -> bool:
    """Whether the code is being compiled, so that no shape may depend on a tensor's values."""
    return BACKEND == "jax"


@has_tensorflow_kernel
def require(condition: Tensor, message: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Gives `tensors` back, if `condition` holds. JAX cannot tell while it traces, and lets them pass."""
    if BACKEND == "jax" and isinstance(condition, importlib.import_module("jax").core.Tracer):
        return tensors
    if not condition:
        raise ConfigError(message)
    return tensors


@has_tensorflow_kernel
def sum_over_replicas(value: Tensor) -> Tensor:
    """Sums a value over all replicas. Only TensorFlow has more than one."""
    return value


@has_tensorflow_kernel
def fold(step: Callable[[Tensor, Any], Tensor], first: Tensor, items: tuple[Tensor, ...]) -> Tensor:
    """The state after `step(state, item)` for each item along the first axis, which may be of any length."""
    return keras.ops.scan(lambda state, item: (step(state, item),) * 2, first, items)[0]
