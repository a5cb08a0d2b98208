import math
from pathlib import Path

import keras
import numpy as np

from tfpipe.storage import atomic


class KeepBest(keras.callbacks.Callback):
    """Saves the model with the lowest validation loss, or without validation the latest finite one.

    Unlike `ModelCheckpoint`, it never leaves half a file in the place of the best so far.

    Attributes:
        epoch: That of the saved model, from 0.
        logs: That epoch's.
    """

    def __init__(self, path: Path, patience: float = math.inf) -> None:
        super().__init__()
        self._path, self._patience = path, patience
        self.epoch = self._latest_epoch = -1
        self.logs: dict[str, float] = {}

    @property
    def has_stalled(self) -> bool:
        return self._latest_epoch - self.epoch >= self._patience

    def get_state(self) -> tuple[int, int, dict[str, float]]:
        return self.epoch, self._latest_epoch, self.logs

    def set_state(self, state: tuple[int, int, dict[str, float]]) -> None:
        self.epoch, self._latest_epoch, self.logs = state

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self._latest_epoch = epoch
        is_better = logs.get("val_loss", -math.inf) < self.logs.get("val_loss", math.inf)
        if is_better and all(np.isfinite(value).all() for value in [logs["loss"], *self.model.get_weights()]):
            with atomic(self._path) as draft:
                self.model.save(draft)
            self.epoch, self.logs = epoch, dict(logs)
        if self.has_stalled:
            self.model.stop_training = True
