"""A learning-rate schedule that a saved model can name, and the optimizer's count of batches."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfpipe")
class WarmUp(keras.optimizers.schedules.LearningRateSchedule):
    """Rises to `peak`, and then falls with the root of the step. It has no end, so a run can be extended."""

    def __init__(self, peak: float, steps: int) -> None:
        self.peak, self.steps = peak, steps

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        progress = (tf.cast(step, tf.float32) + 1) / self.steps
        return self.peak * tf.minimum(progress, tf.math.rsqrt(progress))

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "steps": self.steps}


def batches_applied(optimizer: keras.Optimizer) -> tf.Tensor:
    """Float32. With gradient accumulation, up to the last update."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    return tf.cast(inner.iterations, tf.float32) * (inner.gradient_accumulation_steps or 1)
