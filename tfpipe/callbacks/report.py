from typing import Any

from tfpipe.callbacks.budget import Budget
from tfpipe.callbacks.throughput import Throughput
from tfpipe.progress import Progress, console

_SHOWN = {"loss": 3, "val_loss": 3} | dict.fromkeys(
    (
        "val_rouge1",
        "val_rouge2",
        "val_rougeL",
        "val_accuracy_percent",
        "val_macro_f1",
        "val_exact_match",
        "val_f1",
    ),
    2,
)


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
        figures = "  ".join(
            f"{name} {logs[name]:.{digits}f}" for name, digits in _SHOWN.items() if name in logs
        )
        console.print(f"Epoch {epoch + 1}, step {self._budget.steps_taken:,}:  {figures}")

    def _seconds_left(self, epoch: int) -> float:
        return self._budget.seconds_left
