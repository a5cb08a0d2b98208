from typing import Any

from tfpipe.callbacks.budget import Budget
from tfpipe.callbacks.throughput import Throughput
from tfpipe.progress import Progress, console

_LOSSES = ("loss", "val_loss")
_SCORES = ("val_rouge1", "val_rouge2", "val_rougeL", "val_macro_f1", "val_exact_match", "val_f1")


class Report(Throughput):
    """Shows the progress of the whole run, and a line for each epoch. Keras's own bar goes to stdout."""

    def __init__(self, budget: Budget, progress: Progress, batch_size: int) -> None:
        super().__init__(batch_size)
        self._budget, self._progress = budget, progress
        self._has_traced = False

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        super().on_train_batch_end(batch)
        if not self._has_traced:  # The first step's seconds say nothing of the others'.
            self._has_traced = True
            self._progress.restart(self._budget.spent)
        self._progress.update(
            self._budget.spent, f"step {self._budget.steps_taken:,}, loss {logs['loss']:.3f}"
        )

    def on_test_batch_end(self, batch: int, logs: object = None) -> None:
        self._progress.update(self._budget.spent, f"validating, batch {batch + 1:,}")

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        super().on_epoch_end(epoch, logs)
        # Beside other scores, val_accuracy is the model's own figure for single tokens.
        scores = ["val_accuracy"] * ("val_macro_f1" in logs) + [name for name in _SCORES if name in logs]
        figures = [f"{name} {logs[name]:.3f}" for name in _LOSSES if name in logs]
        figures += [f"{name} {logs[name]:.2f}" for name in scores]
        console.print(f"Epoch {epoch + 1}, step {self._budget.steps_taken:,}:  {'  '.join(figures)}")

    def _seconds_left(self, epoch: int) -> float:
        return self._budget.seconds_left
