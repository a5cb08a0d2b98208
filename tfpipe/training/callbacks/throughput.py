"""Callbacks that report on the speed and the progress of training."""

import time
from collections.abc import Sequence
from typing import Any

import keras

from tfpipe.core.checks import Positive, checked
from tfpipe.core.progress import Progress, console
from tfpipe.training.callbacks.budget import Budget

_LOSSES = ("loss", "val_loss")


class Throughput(keras.callbacks.Callback):
    """Puts each epoch's `examples_per_second` and `minutes_left` into `logs`, for `TensorBoard` after it.

    Example:
        ```python
        model.fit(batches, callbacks=[tfpipe.callbacks.Throughput(32), keras.callbacks.TensorBoard()])
        ```

    Args:
        batch_size: The records in a step.
    """

    @checked
    def __init__(self, batch_size: Positive) -> None:
        super().__init__()
        self._batch_size = batch_size

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._began = self._latest = time.perf_counter()
        self._batches = 0

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self._latest, self._batches = time.perf_counter(), batch + 1

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        logs["examples_per_second"] = self._batches * self._batch_size / max(self._latest - self._began, 1e-9)
        logs["minutes_left"] = self._seconds_left(epoch) / 60

    def _seconds_left(self, epoch: int) -> float:
        return (time.perf_counter() - self._began) * (self.params["epochs"] - epoch - 1)


class Report(Throughput):
    """Shows the progress of the whole run, and a line for each epoch. Keras's own bar goes to stdout."""

    def __init__(self, budget: Budget, progress: Progress, batch_size: int, scores: Sequence[str]) -> None:
        super().__init__(batch_size)
        self._budget, self._progress, self._scores = budget, progress, scores
        self._has_traced, self._is_resumed = False, budget.steps_taken > 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        super().on_train_batch_end(batch)
        if not self._has_traced:  # The first step's seconds say nothing of the others'.
            self._has_traced = True
            self._progress.restart(self._budget.spent)
        self._show(f"step {self._budget.steps_taken:,}, loss {logs['loss']:.3f}")

    def on_test_batch_end(self, batch: int, logs: object = None) -> None:
        self._show(f"validating, batch {batch + 1:,}")

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        super().on_epoch_end(epoch, logs)
        figures = [f"{name} {logs[name]:.3f}" for name in _LOSSES if name in logs]
        figures += [f"{name} {logs[name]:.2f}" for name in self._scores if name in logs]
        console.print(f"Epoch {epoch + 1}, step {self._budget.steps_taken:,}:  {'  '.join(figures)}")

    def _seconds_left(self, epoch: int) -> float:
        return self._budget.seconds_left

    def _show(self, note: str) -> None:
        """A resumed run goes by its whole past: it may have had just one step, and then a validation."""
        self._progress.update(
            self._budget.spent, note, self._budget.seconds_left if self._is_resumed else None
        )
