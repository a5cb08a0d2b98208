from collections.abc import Sequence
from typing import Any

import keras

from tfpipe.training.bridge import traced
from tfpipe.training.optimizers import batches_applied


class AverageWeights(keras.callbacks.Callback):
    """At each epoch's end, shows validation and the later callbacks a running average of the weights.

    It spans about the last ninth of the steps so far. The optimizers' own `use_ema` has a fixed span, which
    leaves a short run's average close to the random first weights.
    """

    def __init__(self) -> None:
        super().__init__()
        self._others: list[keras.Variable] = []
        self._showing_average = False
        self._update = traced(self._move_average)

    def set_model(self, model: keras.Model) -> None:
        super().set_model(model)
        self._others = self._others or [
            keras.Variable(weight.numpy(), trainable=False) for weight in model.trainable_weights
        ]

    def get_state(self) -> list[Any]:
        return [average.numpy() for average in self._others]

    def set_state(self, state: Sequence[Any]) -> None:
        for average, value in zip(self._others, state, strict=True):
            average.assign(value)

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self._update()

    def on_test_begin(self, logs: object = None) -> None:
        self._show(average=True)

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        self._show(average=True)

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._show(average=False)

    def on_train_end(self, logs: object = None) -> None:
        self._show(average=False)

    def _move_average(self) -> None:
        rate = 9 / (keras.ops.maximum(batches_applied(self.model.optimizer), 1) + 8)
        for weight, average in zip(self.model.trainable_weights, self._others, strict=True):
            average.assign_add(rate * (weight - average))

    def _show(self, average: bool) -> None:
        if average != self._showing_average:
            for weight, other in zip(self.model.trainable_weights, self._others, strict=True):
                shown = weight.numpy()
                weight.assign(other.numpy())
                other.assign(shown)
            self._showing_average = average
