"""Each backend's own way to read with an LSTM, against Keras's stock layer."""

import keras
import numpy as np
import pytest
from keras import ops

from tfpipe.training.layers.bidirectional import bidirectional_lstm, read

pytestmark = pytest.mark.any_backend
LIVE = np.arange(7) < np.array([[3], [7], [1], [5]])


def stock(lstm, inputs, live, first):
    return lstm(inputs, initial_state=list(first) or None, mask=live)


class Reads(keras.Model):
    """Its inputs are weights too, so that a step of SGD shows every gradient."""

    def __init__(self, function, first_states, dtype):
        super().__init__(dtype=dtype)
        self.function, self.lstm = function, bidirectional_lstm(5, 6, "lstm", dtype)
        self.words = self.add_weight(shape=(*LIVE.shape, 5))
        self.first = [self.add_weight(shape=(len(LIVE), 6)) for _ in range(first_states)]
        self.built, chance = True, np.random.default_rng(0)
        self.set_weights([chance.normal(0, 0.5, weight.shape) for weight in self.weights])

    def call(self, live):
        words, *first = (ops.cast(weight, self.compute_dtype) for weight in (self.words, *self.first))
        states, *last = self.function(self.lstm, words, live, first)
        states = states * ops.cast(live[..., None], states.dtype)  # What padding holds is not defined.
        assert {keras.backend.standardize_dtype(it.dtype) for it in (states, *last)} == {self.compute_dtype}
        return ops.cast(ops.concatenate([ops.reshape(states, (len(LIVE), -1)), *last], 1), "float32")


@pytest.mark.parametrize(
    ("first_states", "dtype", "tolerance"),
    [(0, "float32", 1e-5), (4, "float32", 1e-5), (4, "mixed_float16", 5e-3), (4, "mixed_bfloat16", 5e-2)],
)
def test_outputs_and_gradients_are_the_stock_layers(first_states, dtype, tolerance, monkeypatch):
    if first_states:  # As on a GPU.
        monkeypatch.setattr("tfpipe.training.layers.lstm_on_jax.steps_at_once", lambda: 4)

    def results(function):
        model = Reads(function, first_states, dtype)
        model.compile(keras.optimizers.SGD(1.0, momentum=0.5), "mse", auto_scale_loss=False)
        outputs = model.predict_on_batch(LIVE)
        model.train_on_batch(LIVE, np.random.default_rng(1).normal(size=outputs.shape))
        return [outputs, *(momentum.numpy() for momentum in model.optimizer.momentums)]

    for ours, expected in zip(results(read), results(stock), strict=True):
        assert np.abs(ours - expected).max() <= tolerance * np.abs(expected).max() > 0
