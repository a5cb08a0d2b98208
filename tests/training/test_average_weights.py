import keras
import numpy as np
import pytest

from tfpipe.training.callbacks.average_weights import AverageWeights

pytestmark = pytest.mark.any_backend


def test_epochs_end_on_the_average_and_training_goes_on_from_the_real_weights():
    model = keras.Sequential(
        [keras.Input([1]), keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")]
    )
    model.compile(keras.optimizers.SGD(1.0), "mae")  # The weight is 1 after one step, 2 after two, ...
    seen = []
    record = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: seen.append(model.get_weights()[0].item())
    )
    data = np.ones((5, 1)), np.full((5, 1), 100)
    fitted = model.fit(*data, 1, 2, verbose=0, validation_data=data, callbacks=[AverageWeights(), record])

    averages = [0]
    for step in range(1, 11):
        averages.append(averages[-1] + 9 / (step + 8) * (step - averages[-1]))
    assert seen == pytest.approx([averages[5], averages[10]])
    assert fitted.history["val_loss"] == pytest.approx([100 - value for value in seen])
