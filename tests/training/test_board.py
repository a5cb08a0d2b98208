import keras
import numpy as np
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from tfpipe.core import progress
from tfpipe.training.callbacks.board import Board
from tfpipe.training.callbacks.budget import Budget
from tfpipe.training.callbacks.throughput import Report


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


def test_each_ten_steps_have_their_own_loss(tmp_path):
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.0), "mae")
    budget, targets = Budget(), np.repeat([1.0, 5.0], 10)
    callbacks = [budget, Board(tmp_path, budget)]
    model.fit(
        np.zeros([20, 1]), targets, batch_size=1, epochs=2, shuffle=False, callbacks=callbacks, verbose=0
    )
    events = EventAccumulator(str(tmp_path / "train")).Reload().Tensors("step_loss")
    assert [(it.step, tf.make_ndarray(it.tensor_proto)) for it in events] == [
        (10, 1),
        (20, 5),
        (30, 1),
        (40, 5),
    ]


def test_the_time_left_after_a_resume_goes_by_the_whole_run(monkeypatch, capsys):
    """It resumes one step before a long validation. After the next, 500 steps have taken 500 s."""
    clock = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    budget = Budget(1000)
    budget.set_state((498, 400))
    report = Report(budget, progress.Progress("Training", 1), 1, [])
    budget.on_train_begin()
    for clock[0] in (1, 100):
        budget.on_train_batch_end(0)
        report.on_train_batch_end(0, {"loss": 0})
    assert "50%, 0:08:20 left" in capsys.readouterr().err
