"""What the code that is being traced will run on, and the small operations that depend on it."""

from typing import Any

import keras
import tensorflow as tf


def needs_static_shapes() -> bool:
    """Whether XLA is compiling it. No public function tells."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def is_plain_cpu() -> bool:
    return not needs_static_shapes() and not tf.config.list_logical_devices("GPU")


def require(condition: tf.Tensor, message: str, tensors: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    if needs_static_shapes():  # XLA drops assertions.
        return tensors
    with tf.control_dependencies([tf.debugging.Assert(condition, [message])]):
        return {name: tf.identity(tensor) for name, tensor in tensors.items()}


def dropout(inputs: tf.Tensor, rate: float, seeds: keras.random.SeedGenerator) -> tf.Tensor:
    """Each replica has a copy of the generator, in the same state, so its number goes into the seed."""
    replica = tf.distribute.get_replica_context()
    if replica is None or replica.num_replicas_in_sync == 1:
        return keras.random.dropout(inputs, rate, seed=seeds)
    seed = tf.cast(seeds.next(), tf.int64) + tf.cast(replica.replica_id_in_sync_group, tf.int64) * [1, 0]
    return tf.nn.experimental.stateless_dropout(inputs, rate, seed)


def gather_in_rows(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Gathers within rows in one operation, where `take_along_axis` takes twenty."""
    return tf.gather(values, indices, batch_dims=1)


def sum_over_replicas(value: tf.Tensor) -> tf.Tensor:
    return tf.distribute.get_replica_context().all_reduce("SUM", value)


def fold(step: Any, first: tf.Tensor, items: tuple[tf.Tensor, ...]) -> tf.Tensor:
    """Runs `step` over the items. Keras's own `scan` must know their number while it traces."""
    return tf.foldl(step, items, first)
