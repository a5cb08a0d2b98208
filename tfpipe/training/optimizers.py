"""A learning-rate schedule that a saved model can name, and the optimizer's count of batches."""

from typing import Any

import keras
from keras import ops

from tfpipe.training.layers.backend import Tensor


@keras.saving.register_keras_serializable("tfpipe")
class WarmUp(keras.optimizers.schedules.LearningRateSchedule):
    """Rises to `peak`, and then falls with the root of the step. It has no end, so a run can be extended."""

    def __init__(self, peak: float, steps: int) -> None:
        self.peak, self.steps = peak, steps

    def __call__(self, step: Tensor) -> Tensor:
        progress = (ops.cast(step, "float32") + 1) / self.steps
        return self.peak * ops.minimum(progress, ops.rsqrt(progress))

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "steps": self.steps}


def batches_applied(optimizer: keras.Optimizer) -> Tensor:
    """Float32. With gradient accumulation, up to the last update."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    return ops.cast(inner.iterations, "float32") * (inner.gradient_accumulation_steps or 1)
