"""The pointer-generator of See, Liu and Manning (2017), "Get To The Point"."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from tfpipe.errors import ConfigError, check_integer
from tfpipe.layers.attention import LOG_ZERO, Memory
from tfpipe.layers.decoder import Decoder, Step
from tfpipe.layers.encoder import Encoder
from tfpipe.layers.head import Head
from tfpipe.models.mixture import Mixture
from tfpipe.ports import require_ports
from tfpipe.text.vocab import NUM_SPECIALS

Batch = Mapping[str, tf.Tensor]

_FORMAT_VERSION = 1
_EXTENDED = "enc_batch_extend_vocab"


@keras.saving.register_keras_serializable("tfpipe")
class PointerGenerator(keras.Model):
    """An attentive LSTM summariser that can copy words from its article. It brings its own loss.

    Calling it on a batch gives tensors that are 0 on padding. `attention` is [B, T, S], and the others are
    [B, T]: `log_prob` of each target token, the likeliest `predicted_ids` given the true earlier ones,
    `coverage_loss` and `p_gen`.

    Example:
        model = tfpipe.models.PointerGenerator(len(vocab))
        model.compile(keras.optimizers.Adagrad(0.15, global_clipnorm=2.0))
        model.fit(loader.dataset(), epochs=3)

    Args:
        vocab_size: `len(vocab)`.
        emb_dim: The width of the embedding that both sides share.
        hidden_dim: The units of each LSTM.
        pointer_gen: Whether it can copy.
        coverage: Whether attention sees, and is charged for, what it has attended to before.
        dropout: The rate on embeddings, encoder states and the input of the projection.
    """

    train_function: Any
    test_function: Any

    def __init__(
        self,
        vocab_size: int,
        *,
        emb_dim: int = 128,
        hidden_dim: int = 256,
        pointer_gen: bool = True,
        coverage: bool = False,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        check_integer("vocab_size", vocab_size, NUM_SPECIALS + 1)
        check_integer("emb_dim", emb_dim, 1)
        check_integer("hidden_dim", hidden_dim, 1)
        if not 0 <= dropout < 1:
            raise ConfigError(f"dropout must be at least 0 and below 1, not {dropout!r}.")
        super().__init__(**kwargs)
        if self.compute_dtype != "float32":
            raise ConfigError(f"PointerGenerator computes in float32, not under {self.dtype_policy.name!r}.")
        self.vocab_size, self.emb_dim, self.hidden_dim = vocab_size, emb_dim, hidden_dim
        self.pointer_gen, self.coverage = pointer_gen, coverage

        # These names sort before "layers". Keras would store a later one by position, not by name.
        self.embedding = keras.layers.Embedding(vocab_size, emb_dim, name="embedding")
        self.encoder = Encoder(emb_dim, hidden_dim)
        self.decoder = Decoder(emb_dim, hidden_dim, coverage)
        self.head = Head(vocab_size, emb_dim, hidden_dim, pointer_gen, dropout)
        self.dropout = keras.layers.Dropout(dropout, name="dropout")
        self.embedding.build()
        names = ["loss", "accuracy", "coverage_loss"] if coverage else ["loss", "accuracy"]
        self.token_means = [keras.metrics.Mean(name=name) for name in names]
        self.built = True

    @property
    def needed_ports(self) -> tuple[str, ...]:
        plain = ("enc_batch", "enc_padding_mask", "dec_batch", "target_batch", "dec_padding_mask")
        return (*plain, _EXTENDED) if self.pointer_gen else plain

    def call(self, batch: Batch, training: bool = False) -> dict[str, tf.Tensor]:
        offered = list(batch) if isinstance(batch, Mapping) else ["no keys"]
        fix = "Use a Summarize task with the model's pointer_gen, and dataset() without as_supervised."
        require_ports(self.needed_ports, offered, fix)
        memory, first = self.encode(batch, training)

        embedded = tf.transpose(self._embed(batch, "dec_batch", training), [1, 0, 2])  # [T, B, E]
        steps = self.decoder.unroll(embedded, first, memory)

        # The projection is the costly part, so it runs once, and on the N real tokens alone.
        live = tf.where(batch["dec_padding_mask"] > 0)  # [N, 2]: row and step
        tokens = Step(*(tf.gather_nd(values, live[:, ::-1]) for values in steps))
        targets = tf.gather_nd(self._target_ids(batch), live)
        log_vocab, vocab, favourites = self.head.judge(
            tokens, tf.minimum(targets, self.vocab_size - 1), training
        )
        mixture = self.mixture(tokens, vocab, tf.gather(self.source_ids(batch), live[:, 0]))
        attention = tf.exp(tokens.log_attention)  # [N, S]
        outputs = {
            "log_prob": mixture.log_prob(targets, log_vocab),
            "predicted_ids": mixture.mode(favourites),
            "coverage_loss": tf.reduce_sum(tf.minimum(attention, tokens.coverage - attention), 1),
            "p_gen": tf.exp(mixture.log_generate),
            "attention": attention,
        }
        shape = tf.shape(batch["dec_padding_mask"], tf.int64)
        return {
            name: tf.scatter_nd(live, values, tf.concat([shape, tf.shape(values, tf.int64)[1:]], 0))
            for name, values in outputs.items()
        }

    def encode(self, batch: Batch, training: bool = False) -> tuple[Memory, Step]:
        """Reads the articles, and sets the decoder up."""
        live = batch["enc_padding_mask"] > 0
        states, hidden, cell = self.encoder(self._embed(batch, "enc_batch", training), live)
        memory = self.decoder.attention.remember(self.dropout(states, training=training), live)
        return memory, self.decoder.before_first_step(memory, hidden, cell)

    def mixture(self, step: Step, vocab: tf.Tensor, source_ids: tf.Tensor) -> Mixture:
        """The distribution over next words after each of N steps, given the head's."""
        if not self.pointer_gen:
            never = tf.fill(tf.shape(source_ids), LOG_ZERO)
            return Mixture(vocab, tf.zeros_like(step.x[:, 0]), never, source_ids)
        logit = self.head.generate_logit(step)  # [N]
        log_copy = tf.math.log_sigmoid(-logit)[:, None] + step.log_attention
        return Mixture(vocab, tf.math.log_sigmoid(logit), log_copy, source_ids)

    def source_ids(self, batch: Batch) -> tf.Tensor:
        return batch[_EXTENDED if self.pointer_gen else "enc_batch"]

    def _embed(self, batch: Batch, key: str, training: bool) -> tf.Tensor:
        """Checks the ids first: with a smaller vocabulary it would train without complaint, on nonsense."""
        fits = tf.reduce_max(batch[key]) < self.vocab_size
        if _EXTENDED in batch:
            extended = batch[_EXTENDED]
            fits &= tf.reduce_all((extended == batch["enc_batch"]) | (extended >= self.vocab_size))
        message = f"The ids are not from a vocabulary of {self.vocab_size}. Pass len(vocab) as vocab_size."
        with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
            return self.dropout(self.embedding(tf.identity(batch[key])), training=training)

    def _target_ids(self, batch: Batch) -> tf.Tensor:
        target = batch["target_batch"]
        if self.pointer_gen or _EXTENDED not in batch:
            return target
        # With no pointer an extended id means [UNK], whose id the article shows wherever it has one.
        unk_id = tf.reduce_max(tf.where(batch[_EXTENDED] >= self.vocab_size, batch["enc_batch"], 0))
        return tf.where(target < self.vocab_size, target, unk_id)

    def compile(self, optimizer: Any = "rmsprop", *, jit_compile: bool | str = False, **kwargs: Any) -> None:
        """As Keras's, but without a loss or metrics, and with XLA off: it compiles anew for each shape."""
        if given := [
            name for name in ("loss", "loss_weights", "metrics", "weighted_metrics") if kwargs.get(name)
        ]:
            raise ConfigError(
                f"PointerGenerator has its own loss and metrics. Compile it without {given[0]}."
            )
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
        traced: dict[str, Any] = {}

        def on_next(iterator: Any) -> Any:
            batch, _, _ = keras.utils.unpack_x_y_sample_weight(next(iterator))
            specs = tf.nest.map_structure(
                lambda value: tf.TensorSpec([None] * len(value.shape), value.dtype), batch
            )
            if (signature := repr(specs)) not in traced:
                traced[signature] = tf.function(step, [specs], autograph=False)
            return traced[signature](batch)

        return on_next

    def compute_loss(
        self, x: Batch, y: None = None, y_pred: Any = None, sample_weight: None = None, training: bool = True
    ) -> tf.Tensor:
        mask = x["dec_padding_mask"]
        # Replicas' gradients are summed, so each divides by the tokens of all.
        tokens = tf.distribute.get_replica_context().all_reduce("SUM", tf.reduce_sum(mask))
        return tf.math.divide_no_nan(tf.reduce_sum(self._token_losses(y_pred) * mask), tokens)

    def train_step(self, data: Batch) -> dict[str, Any]:
        """Keras's, but the optimizer gets the gradient that one device would give it, whole and dense.

        It would otherwise clip each replica's part, and square each use of a word apart from the others.
        """
        batch, _, _ = keras.utils.unpack_x_y_sample_weight(data)
        with tf.GradientTape() as tape:
            outputs = self(batch, training=True)
            loss = self.optimizer.scale_loss(self.compute_loss(batch, y_pred=outputs))
        gradients = [
            tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, self.trainable_weights)
        ]
        replica = tf.distribute.get_replica_context()
        if replica.num_replicas_in_sync > 1:  # The optimizer sums again, so one replica brings it all.
            is_first = tf.cast(tf.equal(replica.replica_id_in_sync_group, 0), tf.float32)
            gradients = [is_first * total for total in replica.all_reduce("SUM", gradients)]
        self.optimizer.apply(gradients, self.trainable_weights)
        return self.compute_metrics(batch, None, outputs)

    def compute_metrics(self, x: Batch, y: None, y_pred: Batch, sample_weight: None = None) -> dict[str, Any]:
        values = {
            "loss": self._token_losses(y_pred),
            "accuracy": tf.cast(y_pred["predicted_ids"] == self._target_ids(x), tf.float32),
            "coverage_loss": y_pred["coverage_loss"],
        }
        for mean in self.token_means:
            # Flat, because `Mean` averages each row first.
            mean.update_state(tf.reshape(values[mean.name], [-1]), tf.reshape(x["dec_padding_mask"], [-1]))
        return self.get_metrics_result()

    @property
    def metrics(self) -> list[keras.Metric]:
        """In place of Keras's loss tracker, which weights batches by their rows."""
        return list(self.token_means)

    def _token_losses(self, outputs: Batch) -> tf.Tensor:
        return outputs["coverage_loss"] - outputs["log_prob"] if self.coverage else -outputs["log_prob"]

    @property
    def fingerprint(self) -> dict[str, Any]:
        """What must not change in a resumed run."""
        config = self.get_config()
        return {
            f"the model's {name}": config[name] for name in sorted(config.keys() - {"name", "format_version"})
        }

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": _FORMAT_VERSION,
            "name": self.name,
            "trainable": self.trainable,
            "vocab_size": int(self.vocab_size),
            "emb_dim": int(self.emb_dim),
            "hidden_dim": int(self.hidden_dim),
            "pointer_gen": self.pointer_gen,
            "coverage": self.coverage,
            "dropout": self.dropout.rate,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: None = None) -> "PointerGenerator":
        options = dict(config)
        if (version := options.pop("format_version", _FORMAT_VERSION)) > _FORMAT_VERSION:
            raise ConfigError(
                f"This model has format version {version}, from a newer tfpipe. Upgrade tfpipe."
            )
        return cls(**options)
