from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorboard.plugins.histogram.metadata import create_summary_metadata

_BINS = 30


class Board(keras.callbacks.TensorBoard):
    """Keras's logs. Its own histograms take seconds an epoch, and hold 30 doubles for each weight."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, histogram_freq=1, write_graph=False)

    def _log_weights(self, epoch: int) -> None:
        metadata = create_summary_metadata(display_name=None, description=None)
        with self._train_writer.as_default(epoch):
            for weight in self.model.weights:
                values = np.asarray(weight.numpy(), np.float64)
                counts, edges = np.histogram(values[np.isfinite(values)], _BINS)
                bins = np.stack([edges[:-1], edges[1:], counts], 1)
                tf.summary.write(f"{weight.path}/histogram", bins, metadata=metadata)
        self._train_writer.flush()
