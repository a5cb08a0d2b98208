import keras

from tfpipe.callbacks.budget import Budget
from tfpipe.progress import Progress, console


class Report(keras.callbacks.Callback):
    """Shows the progress of the whole run, and a line for each epoch. Keras's own bar goes to stdout."""

    def __init__(self, budget: Budget, progress: Progress) -> None:
        super().__init__()
        self._budget, self._progress = budget, progress
        self._has_traced = False

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        if not self._has_traced:  # The first step's seconds say nothing of the others'.
            self._has_traced = True
            self._progress.restart(self._budget.spent)
        self._progress.update(
            self._budget.spent, f"step {self._budget.steps_taken:,}, loss {logs['loss']:.3f}"
        )

    def on_test_batch_end(self, batch: int, logs: object = None) -> None:
        self._progress.update(self._budget.spent, f"validating, batch {batch + 1:,}")

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        names = [name for name in ("loss", "accuracy", "val_loss", "val_accuracy") if name in logs]
        figures = "  ".join(f"{name} {logs[name]:.3f}" for name in names)
        console.print(f"Epoch {epoch + 1}, step {self._budget.steps_taken:,}:  {figures}")
