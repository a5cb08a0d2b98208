import keras
import tensorflow as tf


class AverageWeights(keras.callbacks.Callback):
    """Shows validation, and the callbacks after this one, a running average of the weights.

    It spans about the last ninth of the steps so far. The optimizers' own `use_ema` has a fixed span, which
    leaves a short run's average close to the random first weights.
    """

    def on_train_begin(self, logs: object = None) -> None:
        self._weights = [weight.value for weight in self.model.trainable_weights]
        self._others = [tf.Variable(weight, trainable=False) for weight in self._weights]
        self._showing_average = False
        self._update = tf.function(self._move_average, autograph=False)

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self._update()

    def on_test_begin(self, logs: object = None) -> None:
        self._show(average=True)

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        self._show(average=True)

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._show(average=False)

    def _move_average(self) -> None:
        rate = 9 / (tf.cast(self.model.optimizer.iterations, tf.float32) + 8)
        for weight, average in zip(self._weights, self._others, strict=True):
            average.assign_add(rate * (weight - average))

    def _show(self, average: bool) -> None:
        if average != self._showing_average:
            for weight, other in zip(self._weights, self._others, strict=True):
                shown = tf.identity(weight)
                weight.assign(other)
                other.assign(shown)
            self._showing_average = average
