import math
import zipfile

import keras
import numpy as np

from tfpipe.core.errors import ConfigError
from tfpipe.core.storage import PathLike, atomic, local
from tfpipe.training.optimizers import batches_applied


class KeepBest(keras.callbacks.Callback):
    """Saves the model whenever it is the best so far. A loss should fall, and any other metric rise.

    Unlike `ModelCheckpoint`, it never leaves half a file in the place of the best so far.

    Example:
        ```python
        model.fit(batches, validation_data=validation, callbacks=[tfpipe.callbacks.KeepBest("best.keras")])
        ```

    Args:
        path: The `.keras` file.
        monitor: A key of `logs`. The validation loss breaks ties. With None, the latest finite model is kept.
        patience: Stops training after this many epochs with no better model.
        settled_after: A number of batches. A model from up to then gives way to any later one.

    Attributes:
        epoch: That of the saved model, from 0.
        logs: That epoch's.

    Raises:
        ConfigError: If an epoch's `logs` lack `monitor`.
    """

    _suffixes: tuple[str, ...] = (".keras", ".h5", ".hdf5")  # Keras would refuse another, an epoch later.

    def __init__(
        self,
        path: PathLike,
        monitor: str | None = "val_loss",
        *,
        patience: float = math.inf,
        settled_after: int = 0,
    ) -> None:
        super().__init__()
        self.path, self._monitor = local(path), monitor
        if self.path.suffix not in self._suffixes:
            raise ConfigError(f"KeepBest cannot save a model as {self.path}.\nEnd the name with .keras.")
        self._patience, self._settled_after = patience, settled_after
        self.epoch = self._latest_epoch = -1
        self.logs: dict[str, float] = {}

    @property
    def has_stalled(self) -> bool:
        return self._is_settled(self.logs) and self._latest_epoch - self.epoch >= self._patience

    @property
    def is_saved_whole(self) -> bool:
        return zipfile.is_zipfile(self.path)

    def get_state(self) -> tuple[int, int, dict[str, float]]:
        return self.epoch, self._latest_epoch, self.logs

    def set_state(self, state: tuple[int, int, dict[str, float]]) -> None:
        self.epoch, self._latest_epoch, self.logs = state

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self._latest_epoch, logs = epoch, dict(logs)
        if self._settled_after:
            logs["batches"] = float(batches_applied(self.model.optimizer))
        if self._monitor and self._monitor not in logs:
            raise ConfigError(
                f"KeepBest cannot find {self._monitor} among {', '.join(logs)}.\n"
                "Give fit validation_data, put Evaluate before KeepBest, or monitor one of those."
            )
        is_finite = all(np.isfinite(value).all() for value in [*logs.values(), *self.model.get_weights()])
        if is_finite and (not self._monitor or not self.logs or self._merit(logs) > self._merit(self.logs)):
            self._save()
            self.epoch, self.logs = epoch, logs
        if self.has_stalled:
            self.model.stop_training = True

    def _save(self) -> None:
        with atomic(self.path) as draft:
            self.model.save(draft)

    def _merit(self, logs: dict[str, float]) -> tuple[float, ...]:
        name = self._monitor or ""
        return self._is_settled(logs), -logs[name] if "loss" in name else logs[name], -logs.get("val_loss", 0)

    def _is_settled(self, logs: dict[str, float]) -> bool:
        return not self._settled_after or logs.get("batches", 0) > self._settled_after
