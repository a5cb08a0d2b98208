import time
from typing import Any

import keras

from tfpipe.errors import check_integer


class Throughput(keras.callbacks.Callback):
    """Puts each epoch's `examples_per_second` and `minutes_left` into `logs`, for `TensorBoard` after it.

    Example:
        ```python
        model.fit(batches, callbacks=[tfpipe.callbacks.Throughput(32), keras.callbacks.TensorBoard()])
        ```

    Args:
        batch_size: The records in a step.
    """

    def __init__(self, batch_size: int) -> None:
        super().__init__()
        check_integer("batch_size", batch_size, 1)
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
