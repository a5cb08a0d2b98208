from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from tfpipe.training.layers.bidirectional import stock_lstms
from tfpipe.training.steps.batch import batch_of

Batch = Mapping[str, tf.Tensor]


class Steps(keras.Model):
    """Steps that are traced once for all shapes, and that several replicas take as one device would."""

    train_function: Any
    test_function: Any

    def compile(self, *args: Any, jit_compile: bool | str, **kwargs: Any) -> None:
        """Beside a GPU, Keras turns XLA off for a model that may use cuDNN's LSTM."""
        for lstm in stock_lstms(self):
            xla = jit_compile is True
            lstm.use_cudnn, lstm.supports_jit = False if xla else "auto", xla or lstm.supports_jit
        super().compile(*args, jit_compile=jit_compile, **kwargs)

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            super().make_train_function(force)
            self.train_function = self._traced_once(self.train_step) or self.train_function

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            super().make_test_function(force)
            self.test_function = self._traced_once(self.test_step) or self.test_function

    def _traced_once(self, step: Callable[[Batch], Any]) -> Callable[[Any], Any] | None:
        """Keras traces for a batch's exact shape, and again for each axis that changes, at seconds a time."""
        if (
            self.run_eagerly
            or self.jit_compile
            or self.steps_per_execution > 1
            or self.distribute_strategy.num_replicas_in_sync > 1
        ):
            return None
        traced: dict[object, Any] = {}

        def any_shape(tensor: tf.Tensor) -> tf.TensorSpec:
            return tf.TensorSpec([None] * len(tensor.shape), tensor.dtype)

        def on_next(iterator: Any) -> Any:
            batch = batch_of(next(iterator))
            keys = tuple(batch) if isinstance(batch, Mapping) else None
            kind = keys, *(tensor.dtype for tensor in tf.nest.flatten(batch))
            if kind not in traced:
                traced[kind] = tf.function(step, [tf.nest.map_structure(any_shape, batch)], autograph=False)
            return traced[kind](batch)

        return on_next

    def train_step(self, data: Batch) -> dict[str, Any]:
        """Keras's, but the optimizer gets the gradient that one device would give it, whole and dense.

        It would otherwise clip each replica's part, and square each use of a word apart from the others.
        """
        batch = batch_of(data)
        self.check_batch(batch)
        with tf.GradientTape() as tape:
            outputs = self(batch, training=True)
            loss = self.optimizer.scale_loss(self.compute_loss(batch, y_pred=outputs))
        logs = self.compute_metrics(batch, None, outputs)
        gradients = list(map(tf.convert_to_tensor, tape.gradient(loss, self.trainable_weights)))
        replica = tf.distribute.get_replica_context()
        if replica.num_replicas_in_sync > 1:  # The optimizer sums again, so one replica brings it all.
            is_first = tf.cast(tf.equal(replica.replica_id_in_sync_group, 0), tf.float32)
            gradients = [is_first * total for total in replica.all_reduce("SUM", gradients)]
        self.optimizer.apply(gradients, self.trainable_weights)
        return logs

    def test_step(self, data: Batch) -> dict[str, Any]:
        batch = batch_of(data)
        self.check_batch(batch)
        outputs = self(batch, training=False)
        self.compute_loss(batch, y_pred=outputs, training=False)  # It adds any penalty to the outputs.
        return self.compute_metrics(batch, None, outputs)
