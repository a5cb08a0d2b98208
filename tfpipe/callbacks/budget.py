import math
import time

import keras


class Budget(keras.callbacks.Callback):
    """Ends training after a number of steps or of minutes, whichever comes first."""

    def __init__(self, steps: float = math.inf, minutes: float = math.inf) -> None:
        super().__init__()
        self._steps, self._seconds = steps, 60 * minutes
        self.steps_taken = 0

    @property
    def spent(self) -> float:
        """The share that is used up."""
        return max(self.steps_taken / self._steps, (time.monotonic() - self._started) / self._seconds)

    def on_train_begin(self, logs: object = None) -> None:
        self._started = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self.steps_taken += 1
        if self.spent >= 1:
            self.model.stop_training = True
