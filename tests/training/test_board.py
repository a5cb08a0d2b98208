import keras
import numpy as np
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from tfpipe.training.callbacks.board import Board
from tfpipe.training.callbacks.budget import Budget


def test_tensorboard_reads_a_histogram_of_each_weight(tmp_path):
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2, name="dense")], name="model")
    model.set_weights([np.array([[0, 0], [1, 3], [3, np.nan]]), np.zeros(2)])
    model.compile("sgd")
    board = Board(tmp_path, Budget())
    board.set_model(model)
    board.on_epoch_end(7)
    board.on_train_end()

    events = EventAccumulator(str(tmp_path / "train"))
    events.Reload()
    kernel, bias = (f"model/dense/{name}/histogram" for name in ("kernel", "bias"))
    assert events.PluginTagToContent("histograms").keys() == {kernel, bias}
    (event,) = events.Tensors(kernel)
    filled = [row for row in tf.make_ndarray(event.tensor_proto) if row[2]]
    assert event.step == 7
    np.testing.assert_allclose(filled, [[0, 0.1, 2], [1, 1.1, 1], [2.9, 3, 2]])
