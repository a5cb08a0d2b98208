"""What our models share: declared ports, a loss of their own, and a format version."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from tfpipe.errors import ConfigError
from tfpipe.layers.bidirectional import choose_kernels
from tfpipe.layers.neural_vocab import NeuralVocab
from tfpipe.layers.platform import is_under_xla
from tfpipe.ports import SAMPLE_WEIGHT, Port, require_ports

Batch = Mapping[str, tf.Tensor]

_FORMAT_VERSION = 3


class Model(keras.Model):
    """A subclass declares its ports, and says in `terms` what is to be averaged.

    Attributes:
        needs: The ports of a batch that it reads.
        gives: The ports of its output.
    """

    train_function: Any
    test_function: Any
    needs: tuple[Port, ...]
    gives: tuple[Port, ...]

    def __init__(self, metric_names: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})  # Masks and losses stay float32 in any precision.
        self.token_means = [keras.metrics.Mean(name=name, dtype="float32") for name in metric_names]

    def terms(self, batch: Batch, outputs: Batch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """The values of `loss` and of each other metric, and the weights of their mean, all of one shape."""
        raise NotImplementedError

    def options(self) -> dict[str, Any]:
        """The arguments that would make this model again."""
        raise NotImplementedError

    @property
    def given_embedding(self) -> NeuralVocab | None:
        return self.embedding if isinstance(self.embedding, NeuralVocab) else None

    def check_vocabulary(self, size: int) -> None:
        if self.vocab_size != size:
            raise ConfigError(
                f"The model has {self.vocab_size:,} ids, but the vocabulary has {size:,}.\n"
                "Load the vocabulary with the max_size that the model was trained with."
            )

    def ids_asserted(self, fit: tf.Tensor) -> AbstractContextManager[Any]:
        """With a smaller vocabulary than the task's, a GPU would train without complaint, on nonsense."""
        message = f"The ids are not from a vocabulary of {self.vocab_size}. Pass len(vocab) as vocab_size."
        # XLA drops assertions.
        return tf.control_dependencies([] if is_under_xla() else [tf.debugging.Assert(fit, [message])])

    def check_batch(self, batch: object, training: bool = True) -> None:
        """`check_ports`, for tensors. Their axes have no names, and a mask may be of any type."""
        needed, offered = {port.name: port for port in self.needs}, []
        for name, tensor in batch.items() if isinstance(batch, Mapping) else ():
            if (dtype := tf.as_dtype(getattr(tensor, "dtype", tf.string)).name) == "string":
                continue
            port = needed.get(name, Port(name, dtype, (), ""))
            if len(tensor.shape) != len(port.axes) + 1:
                port = replace(port, axes=("?",) * (len(tensor.shape) - 1))
            offered.append(port if port.dtype == "float32" or "int" in dtype else replace(port, dtype=dtype))
        require_ports(self, offered, training)

    def compile(self, optimizer: Any = "rmsprop", *, jit_compile: bool | str = False, **kwargs: Any) -> None:
        """As Keras's, but without a loss or metrics, and with XLA off: it compiles anew for each shape."""
        for name in filter(kwargs.get, ("loss", "loss_weights", "metrics", "weighted_metrics")):
            raise ConfigError(
                f"{type(self).__name__} has its own loss and metrics. Compile it without {name}."
            )
        choose_kernels(self, xla=jit_compile is True)
        super().compile(optimizer, jit_compile=jit_compile, **kwargs)
        if self.optimizer is not None and not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)  # Or the training step is traced twice.

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras leaves this to a model that has its own `compile`."""
        self.compile(**keras.saving.deserialize_keras_object(config))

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
            batch = _batch_of(next(iterator))
            keys = tuple(batch) if isinstance(batch, Mapping) else None
            kind = keys, *(tensor.dtype for tensor in tf.nest.flatten(batch))
            if kind not in traced:
                traced[kind] = tf.function(step, [tf.nest.map_structure(any_shape, batch)], autograph=False)
            return traced[kind](batch)

        return on_next

    def compute_loss(
        self, x: Batch, y: None = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> tf.Tensor:
        values, weights = self._weighted_terms(x, y_pred, sample_weight)
        # Replicas' gradients are summed, so each divides by the weights of all.
        total = tf.distribute.get_replica_context().all_reduce("SUM", tf.reduce_sum(weights))
        return tf.math.divide_no_nan(tf.reduce_sum(values["loss"] * weights), total)

    def train_step(self, data: Batch) -> dict[str, Any]:
        """Keras's, but the optimizer gets the gradient that one device would give it, whole and dense.

        It would otherwise clip each replica's part, and square each use of a word apart from the others.
        """
        batch = _batch_of(data)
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
        batch = _batch_of(data)
        self.check_batch(batch)
        return self.compute_metrics(batch, None, self(batch, training=False))

    def compute_metrics(self, x: Batch, y: None, y_pred: Batch, sample_weight: Any = None) -> dict[str, Any]:
        values, weights = self._weighted_terms(x, y_pred, sample_weight)
        for mean in self.token_means:  # Flat, because `Mean` averages each row first.
            mean.update_state(tf.reshape(values[mean.name], [-1]), tf.reshape(weights, [-1]))
        return self.get_metrics_result()

    def _weighted_terms(
        self, batch: Batch, outputs: Batch, given: Any
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """`terms`, with the weights of each row multiplied by its `sample_weight`."""
        values, weights = self.terms(batch, outputs)
        if (of_rows := _batch_of((batch, None, given)).get(SAMPLE_WEIGHT.name)) is None:
            return values, weights
        if len(of_rows.shape) not in (1, len(weights.shape)):
            raise ConfigError(
                f"sample_weight must have one number for each row, not the shape {of_rows.shape}."
            )
        of_rows = tf.cast(of_rows, tf.float32)
        return values, weights * (of_rows[:, None] if len(of_rows.shape) < len(weights.shape) else of_rows)

    @property
    def metrics(self) -> list[keras.Metric]:
        """In place of Keras's loss tracker, which weights batches by their rows."""
        return list(self.token_means)

    @property
    def fingerprint(self) -> dict[str, Any]:
        """What must not change in a resumed run."""
        options = {"trainable": self.trainable, **self.options()}
        options["embedding"] = options["embedding"] and options["embedding"].get_config()
        return {f"the model's {name}": options[name] for name in sorted(options)}

    def get_config(self) -> dict[str, Any]:
        options = keras.saving.serialize_keras_object(self.options())
        return {"format_version": _FORMAT_VERSION, "name": self.name, "trainable": self.trainable, **options}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: None = None) -> Any:
        options = dict(config)
        if (version := options.pop("format_version", _FORMAT_VERSION)) > _FORMAT_VERSION:
            raise ConfigError(
                f"This model has format version {version}, from a newer tfpipe. Upgrade tfpipe."
            )
        return cls(**keras.saving.deserialize_keras_object(options))


def _batch_of(data: Any) -> Any:
    """What `fit` gives a step, as one dict. A third element is the batch's `sample_weight`."""
    batch, _, weights = keras.utils.unpack_x_y_sample_weight(data)
    if weights is None or not isinstance(batch, Mapping):
        return batch
    if SAMPLE_WEIGHT.name in batch:
        raise ConfigError("The batch has a sample_weight, and another comes beside it. Give one of them.")
    return {**batch, SAMPLE_WEIGHT.name: tf.convert_to_tensor(weights)}


def embedding_for(vocab_size: int, emb_dim: int, given: keras.Layer | None, dtype: Any) -> keras.Layer:
    if given is None:
        embedding = keras.layers.Embedding(vocab_size, emb_dim, name="embedding", dtype=dtype)
        embedding.build()
        return embedding
    if not isinstance(given, NeuralVocab) or given.input_dim != vocab_size:
        raise ConfigError(
            f"embedding must be a NeuralVocab of the model's {vocab_size:,} ids, not {given!r}."
        )
    return given
