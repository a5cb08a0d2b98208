"""What our models share: declared ports, a loss of their own, and a format version."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
from keras import ops

from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import SAMPLE_WEIGHT, Port, require_ports
from tfpipe.training.layers.backend import BACKEND, Tensor, require, sum_over_replicas
from tfpipe.training.layers.neural_vocab import NeuralVocab
from tfpipe.training.steps import Steps
from tfpipe.training.steps.batch import batch_of, is_text

Batch = Mapping[str, Tensor]

_FORMAT_VERSION = 4
_PENALTY = "penalty"
_JIT = BACKEND == "jax"  # Compiling starts anew for each shape, but JAX is of no use without it.


class Model(Steps):
    """The base of our models. A subclass declares its ports, and says in `terms` what to average.

    Attributes:
        needs: The ports of a batch that it reads.
        gives: The ports of its output.
    """

    needs: tuple[Port, ...]
    gives: tuple[Port, ...]

    def __init__(self, metric_names: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})  # Masks and losses stay float32 in any precision.
        self.token_means = [keras.metrics.Mean(name=name, dtype="float32") for name in metric_names]

    def terms(self, batch: Batch, outputs: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """The values of `loss` and of each other metric, and the weights of their mean, all of one shape."""
        raise NotImplementedError

    def ids_fit(self, batch: Batch) -> Tensor:
        """Whether a batch could be from a vocabulary of this model's size."""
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

    def with_checked_ids(self, batch: Batch) -> Batch:
        """Fails on ids beyond the model's vocabulary, on which a GPU would train without complaint."""
        message = f"The ids are not from a vocabulary of {self.vocab_size}. Pass len(vocab) as vocab_size."
        inputs = {port.name: batch[port.name] for port in self.needs if port.name in batch}
        return {**batch, **require(self.ids_fit(batch), message, inputs)}

    def check_batch(self, batch: object, training: bool = True) -> None:
        """`check_ports`, for tensors. Their axes have no names, and a mask may be of any type."""
        needed, offered = {port.name: port for port in self.needs}, []
        for name, tensor in batch.items() if isinstance(batch, Mapping) else ():
            if not hasattr(tensor, "dtype") or is_text(tensor):
                continue
            dtype = keras.backend.standardize_dtype(tensor.dtype)
            port = needed.get(name, Port(name, dtype, (), ""))
            if len(tensor.shape) != len(port.axes) + 1:
                port = replace(port, axes=("?",) * (len(tensor.shape) - 1))
            offered.append(port if port.dtype == "float32" or "int" in dtype else replace(port, dtype=dtype))
        require_ports(self, offered, training)

    def compile(self, optimizer: Any = "rmsprop", *, jit_compile: bool | str = _JIT, **kwargs: Any) -> None:
        """Compiles as Keras does, but takes no loss or metrics. By default only JAX compiles the step."""
        if name := next(filter(kwargs.get, ("loss", "loss_weights", "metrics", "weighted_metrics")), None):
            raise ConfigError(
                f"{type(self).__name__} has its own loss and metrics. Compile it without {name}."
            )
        super().compile(optimizer, jit_compile=jit_compile, **kwargs)
        if self.optimizer is not None and not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)  # Or the training step is traced twice.

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Compiles a loaded model. Keras leaves this to a model that has its own `compile`."""
        options = keras.saving.deserialize_keras_object(config)
        self.compile(**options if BACKEND == "tensorflow" else options | {"jit_compile": _JIT})

    def compute_loss(
        self, x: Batch, y: None = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        values, weights = self._weighted_terms(x, y_pred, sample_weight)
        # Replicas' gradients are summed, so each divides by the weights of all.
        total = sum_over_replicas(ops.sum(weights))
        loss = ops.divide_no_nan(ops.sum(values["loss"] * weights), total)
        if not (penalties := self.losses):  # Those of regularisers and of `add_loss`.
            return loss
        # On JAX they are gone by the time of `compute_metrics`, so their sum travels with the outputs.
        y_pred[_PENALTY] = sum(ops.sum(ops.cast(penalty, "float32")) for penalty in penalties)
        return loss + y_pred[_PENALTY] / sum_over_replicas(ops.ones([]))

    def compute_metrics(self, x: Batch, y: None, y_pred: Batch, sample_weight: Any = None) -> dict[str, Any]:
        values, weights = self._weighted_terms(x, y_pred, sample_weight)
        if _PENALTY in y_pred:
            values["loss"] = values["loss"] + y_pred[_PENALTY]
        for mean in self.token_means:  # Flat, because `Mean` averages each row first.
            mean.update_state(ops.reshape(values[mean.name], [-1]), ops.reshape(weights, [-1]))
        return self.get_metrics_result()

    def _weighted_terms(self, batch: Batch, outputs: Batch, given: Any) -> tuple[dict[str, Tensor], Tensor]:
        """`terms`, with the weights of each row multiplied by its `sample_weight`."""
        values, weights = self.terms(batch, outputs)
        if (of_rows := batch_of((batch, None, given)).get(SAMPLE_WEIGHT.name)) is None:
            return values, weights
        if len(of_rows.shape) not in (1, len(weights.shape)):
            raise ConfigError(
                f"sample_weight must have one number for each row, not the shape {of_rows.shape}."
            )
        of_rows = ops.cast(of_rows, "float32")
        return values, weights * (of_rows[:, None] if len(of_rows.shape) < len(weights.shape) else of_rows)

    @property
    def metrics(self) -> list[keras.Metric]:
        """Our own means, in the place of Keras's loss tracker, which weights batches by their rows."""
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
