import math
import time

import keras


class Budget(keras.callbacks.Callback):
    """Ends training after some steps or minutes, whichever comes first. Both count across resumes."""

    def __init__(self, steps: float = math.inf, minutes: float = math.inf) -> None:
        super().__init__()
        self.steps, self._seconds = steps, 60 * minutes
        self.steps_taken, self._seconds_taken = 0, 0.0

    @property
    def spent(self) -> float:
        """The share that is used up."""
        return max(self.steps_taken / self.steps, self._seconds_taken / self._seconds)

    @property
    def seconds_left(self) -> float:
        return self._seconds_taken * max(0, 1 / self.spent - 1) if self.spent else 0

    def get_state(self) -> tuple[int, float]:
        return self.steps_taken, self._seconds_taken

    def set_state(self, state: tuple[int, float]) -> None:
        self.steps_taken, self._seconds_taken = state

    def on_train_begin(self, logs: object = None) -> None:
        self._zero = time.monotonic() - self._seconds_taken

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self.steps_taken += 1
        self._seconds_taken = time.monotonic() - self._zero
        if self.spent >= 1:
            self.model.stop_training = True
