from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorboard.plugins.histogram.metadata import create_summary_metadata

from tfpipe.training.callbacks.budget import Budget
from tfpipe.training.layers.backend import BACKEND

_BINS = 30
_LOSS_EVERY = 10


class Board(keras.callbacks.TensorBoard):
    """Keras's logs, and the loss of each few steps. `budget` counts the steps across resumes."""

    def __init__(self, folder: Path, budget: Budget) -> None:
        super().__init__(folder, histogram_freq=1, write_graph=False)
        self._budget, self._is_resuming = budget, budget.steps_taken > 0

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        super().on_epoch_begin(epoch, logs)
        self._sums_logged = np.zeros(2)

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        """Keras's own `update_freq` logs the mean of the epoch so far, which soon stops moving."""
        if self._is_resuming:  # The metric holds the steps before the stop too.
            self._is_resuming, self._sums_logged = False, self._loss_sums()
        if self._budget.steps_taken % _LOSS_EVERY:
            return
        sums = self._loss_sums()
        (total, count), self._sums_logged = sums - self._sums_logged, sums
        if count:
            with self._train_writer.as_default(self._budget.steps_taken):
                tf.summary.scalar("step_loss", total / count)
            self._train_writer.flush()

    def _loss_sums(self) -> Any:
        if BACKEND == "jax":
            self.model.state_sync()  # During an epoch, `fit` holds the metrics.
        mean = next(metric for metric in self.model.metrics if metric.name == "loss")
        return np.array([mean.total.numpy(), mean.count.numpy()], np.float64)

    def _log_weights(self, epoch: int) -> None:
        """Keras's own histograms take seconds an epoch, and hold 30 doubles for each weight."""
        metadata = create_summary_metadata(display_name=None, description=None)
        with self._train_writer.as_default(epoch):
            for weight in self.model.weights:
                values = np.asarray(weight.numpy(), np.float64)
                counts, edges = np.histogram(values[np.isfinite(values)], _BINS)
                bins = np.stack([edges[:-1], edges[1:], counts], 1)
                tf.summary.write(f"{weight.path}/histogram", bins, metadata=metadata)
        self._train_writer.flush()
