import math
from pathlib import Path

import keras

from tfpipe.storage import atomic


class KeepBest(keras.callbacks.Callback):
    """Saves the model with the lowest validation loss, or without validation the latest finite one.

    Unlike `ModelCheckpoint`, it never leaves half a file in the place of the best so far.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._lowest = math.inf
        self.epoch: int | None = None  # Of the saved model, from 0.

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if math.isfinite(logs["loss"]) and logs.get("val_loss", -math.inf) < self._lowest:
            with atomic(self._path) as draft:
                self.model.save(draft)
            self._lowest = logs.get("val_loss", math.inf)
            self.epoch = epoch
