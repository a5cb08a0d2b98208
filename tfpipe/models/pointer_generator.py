"""The pointer-generator of See, Liu and Manning (2017), "Get To The Point"."""

import warnings
from typing import Any

import keras
import tensorflow as tf

from tfpipe.errors import ConfigError, DataWarning, check_flag, check_integer, check_number
from tfpipe.layers.attention import LOG_ZERO, Memory
from tfpipe.layers.cues import NUM_CUES, mean_at_words, word_cues
from tfpipe.layers.decoder import Decoder, Step
from tfpipe.layers.dense import dense
from tfpipe.layers.encoder import Encoder
from tfpipe.layers.head import Head
from tfpipe.layers.platform import is_under_xla
from tfpipe.layers.softmax import Softmax
from tfpipe.models.mixture import Mixture
from tfpipe.models.model import Batch, Model, embedding_for
from tfpipe.models.optimizers import batches_applied
from tfpipe.ports import Port, named
from tfpipe.tasks.summarize import COPY_PORTS, PLAIN_PORTS, SHAPES_PORT
from tfpipe.text.vocab import NUM_SPECIALS

_EXTENDED = "enc_batch_extend_vocab"
_HIDDEN = 2**30  # What word dropout adds to an extended id.
_NEVER_HIDDEN = 0.02  # The share of the vocabulary, its commonest words, that word dropout spares.
_SALIENCE_WEIGHT = 0.3
_FIRST_SALIENCE_LOGIT = -3.0  # Few of an article's words are in its summary.


@keras.saving.register_keras_serializable("tfpipe")
class PointerGenerator(Model):
    """An attentive LSTM summariser that can copy words from its article. It brings its own loss.

    Calling it on a batch gives the tensors in `gives`, which are 0 on padding.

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
        coverage_from: The number of batches to train before coverage takes effect.
        dropout: The rate on embeddings, encoder states and the input of the projection.
        word_dropout: The share of an article's words that pass for unknown in training, and must be copied.
        unk_id: What those words become: `vocab.unk_id`.
        label_smoothing: The share of the training loss that is spread over the vocabulary.
        tie_embeddings: Projects on the vocabulary with the embedding's own weights.
        embedding: A `NeuralVocab`, whose width then replaces `emb_dim`.
        cues: Shows the encoder each word's shape and repeats, and the decoder where its last word stands in
            the article. The shapes come from `Summarize(word_shapes=True)`.
        salience: Also learns which of the article's words the summary has, which `consensus` then uses.
    """

    gives = (
        Port("log_prob", "float32", ("target",), "The log probability of each target token"),
        Port(
            "predicted_ids", "int32", ("target",), "The likeliest extended ids, given the true earlier ones"
        ),
        Port(
            "coverage_loss", "float32", ("target",), "The attention that falls where earlier attention fell"
        ),
        Port("p_gen", "float32", ("target",), "The weight of generating, against copying"),
        Port("attention", "float32", ("target", "source"), "Where each step looks"),
    )
    port_advice = "Use a Summarize task with the model's pointer_gen, and dataset() without as_supervised."

    def __init__(
        self,
        vocab_size: int,
        *,
        emb_dim: int = 128,
        hidden_dim: int = 256,
        pointer_gen: bool = True,
        coverage: bool = False,
        coverage_from: int = 0,
        dropout: float = 0.0,
        word_dropout: float = 0.0,
        unk_id: int = 1,
        label_smoothing: float = 0.0,
        tie_embeddings: bool = False,
        embedding: keras.Layer | None = None,
        cues: bool = False,
        salience: bool = False,
        **kwargs: Any,
    ) -> None:
        check_integer("vocab_size", vocab_size, NUM_SPECIALS + 1)
        check_integer("emb_dim", emb_dim, 1)
        check_integer("hidden_dim", hidden_dim, 1)
        check_integer("coverage_from", coverage_from, 0)
        check_integer("unk_id", unk_id, 0, NUM_SPECIALS - 1)
        check_flag("cues", cues)
        check_flag("salience", salience)
        rates = {"dropout": dropout, "word_dropout": word_dropout, "label_smoothing": label_smoothing}
        for name, rate in rates.items():
            check_number(name, rate, below=1)
        if coverage_from and not coverage:
            raise ConfigError("coverage_from needs coverage=True.")
        super().__init__(["loss", "accuracy", *["coverage_loss"] * bool(coverage)], **kwargs)
        self.vocab_size, self.hidden_dim, self.pointer_gen = vocab_size, hidden_dim, pointer_gen
        self.coverage, self.coverage_from, self.unk_id = coverage, coverage_from, unk_id
        self.label_smoothing, self.tie_embeddings = label_smoothing, tie_embeddings
        self.cues, self.salience = cues, salience
        dtype = self.dtype_policy

        # These names sort before "layers". Keras would store a later one by position, not by name.
        self.embedding = embedding_for(vocab_size, emb_dim, embedding, dtype)
        self.emb_dim = emb_dim = self.embedding.output_dim
        self.encoder = Encoder(emb_dim + NUM_CUES * cues, hidden_dim, dtype)
        self.decoder = Decoder(emb_dim, hidden_dim, coverage, dtype)
        self.head = Head(vocab_size, emb_dim, hidden_dim, pointer_gen, tie_embeddings, dropout, dtype)
        self.dropout = keras.layers.Dropout(dropout, name="dropout", dtype=dtype)
        self.hide_words = keras.layers.Dropout(word_dropout, name="hide_words", dtype="float32")
        if cues:
            self.echo = dense(2 * hidden_dim, emb_dim, "echo", dtype, use_bias=False)
        if salience:
            rare = keras.initializers.Constant(_FIRST_SALIENCE_LOGIT)
            self.highlight = dense(2 * hidden_dim, 1, "highlight", dtype, bias_initializer=rare)
        self.built = True

    @property
    def needs(self) -> tuple[Port, ...]:  # type: ignore[override]
        plain = ("enc_batch", "enc_padding_mask", "dec_batch", "target_batch", "dec_padding_mask")
        return named(PLAIN_PORTS + COPY_PORTS, *plain, *[_EXTENDED] * bool(self.pointer_gen))

    def call(self, batch: Batch, training: bool = False) -> dict[str, tf.Tensor]:
        self.check_batch(batch)
        batch = {
            **self._checked(_with_first_position(batch, self.unk_id)),
            "target_batch": self._target_ids(batch),
        }
        if training and self.hide_words.rate:
            batch = self._with_hidden_words(batch)
        memory, first = self.encode(batch, training)
        if self.coverage_from and training:  # Its weights are 0, and stay so while they see no coverage.
            memory = memory._replace(sees_coverage=self._coverage_switch())
        previous = tf.pad(batch["target_batch"], [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
        embedded = self.feedback(batch["dec_batch"], previous, self.source_ids(batch), memory, training)
        steps = self.decoder.unroll(tf.transpose(embedded, [1, 0, 2]), first, memory)

        # The projection is the costly part, so it runs once, and on the N real tokens alone.
        mask = batch["dec_padding_mask"] > 0
        shape = tf.shape(mask, tf.int64)
        if is_under_xla():  # There N must follow from the shape.
            live = tf.transpose(tf.unravel_index(tf.range(shape[0] * shape[1]), shape))
        else:
            live = tf.where(mask)  # [N, 2]: row and step
        tokens = Step(*(tf.gather_nd(values, live[:, ::-1]) for values in steps))
        outputs = self._judge(
            tokens,
            tf.gather_nd(batch["target_batch"], live),
            tf.gather(self.source_ids(batch), live[:, 0]),
            training,
        )
        if training and self.salience:
            outputs["salience_loss"] = tf.gather(self._salience_loss(batch, memory), live[:, 0])

        def in_place(values: tf.Tensor) -> tf.Tensor:
            padded = tf.scatter_nd(live, values, tf.concat([shape, tf.shape(values, tf.int64)[1:]], 0))
            return tf.where(
                mask[..., None] if len(values.shape) > 1 else mask, padded, tf.zeros([], values.dtype)
            )

        return {name: in_place(values) for name, values in outputs.items()}

    def _judge(
        self, tokens: Step, targets: tf.Tensor, source_ids: tf.Tensor, training: bool
    ) -> dict[str, tf.Tensor]:
        """The outputs for N tokens."""
        vocab = Softmax(self.head(tokens, training=training), *self.head.kernel_and_bias(self.embedding))
        logits, log_sum = vocab.logits_at(tf.minimum(targets, self.vocab_size - 1))
        mixture = self.mixture(tokens, source_ids)
        attention = tf.exp(tokens.log_attention)  # [N, S]
        outputs = {
            "log_prob": mixture.log_prob(
                targets, tf.where(targets < self.vocab_size, logits - log_sum, LOG_ZERO)
            ),
            "predicted_ids": mixture.mode(vocab) % _HIDDEN,
            "coverage_loss": tf.reduce_sum(tf.minimum(attention, tokens.coverage - attention), 1),
            "p_gen": tf.exp(mixture.log_generate),
            "attention": attention,
        }
        if training and self.label_smoothing:
            outputs["mean_log_prob"] = vocab.mean_logits() - log_sum
        return outputs

    def encode(self, batch: Batch, training: bool = False) -> tuple[Memory, Step]:
        """Reads the articles, and sets the decoder up."""
        live = batch["enc_padding_mask"] > 0
        words = self.embed(batch["enc_batch"], training)
        if self.cues:
            cues = word_cues(self._told_apart(self.source_ids(batch)), _shapes(batch), words.dtype)
            words = tf.concat([words, cues], 2)
        states, hidden, cell = self.encoder(words, live)
        memory = self.decoder.attention.remember(self.dropout(states, training=training), live)
        return memory, self.decoder.before_first_step(memory, hidden, cell)

    def embed(self, ids: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.dropout(self.embedding(ids), training=training)

    def feedback(
        self, plain: tf.Tensor, ids: tf.Tensor, source_ids: tf.Tensor, memory: Memory, training: bool = False
    ) -> tf.Tensor:
        """The decoder's [B, T, E] inputs, from the plain and the extended ids of the words before.

        With `cues` this is the selective read of Gu et al. (2016): it tells one `[UNK]` from another.
        """
        embedded = self.embed(plain, training)
        if not self.cues:
            return embedded
        read = mean_at_words(memory.states, ids, self._told_apart(source_ids), memory.live)
        return embedded + self.echo(read)

    def salience_logits(self, memory: Memory) -> tf.Tensor:
        """[B, S] float32: that the summary has the word at each place."""
        return tf.cast(self.highlight(memory.states)[..., 0], tf.float32)

    def mixture(self, step: Step, source_ids: tf.Tensor) -> Mixture:
        """How each of N steps divides between the vocabulary and the article."""
        if not self.pointer_gen:
            never = tf.fill(tf.shape(source_ids), LOG_ZERO)
            return Mixture(tf.zeros_like(step.coverage[:, 0]), never, source_ids)
        logit = self.head.generate_logit(step)  # [N]
        log_copy = tf.math.log_sigmoid(-logit)[:, None] + step.log_attention
        return Mixture(tf.math.log_sigmoid(logit), log_copy, source_ids)

    def source_ids(self, batch: Batch) -> tf.Tensor:
        return batch[_EXTENDED if self.pointer_gen else "enc_batch"]

    def terms(self, batch: Batch, outputs: Batch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        loss = -outputs["log_prob"]
        if "mean_log_prob" in outputs:
            loss += self.label_smoothing * (outputs["log_prob"] - outputs["mean_log_prob"])
        if "salience_loss" in outputs:
            loss += _SALIENCE_WEIGHT * outputs["salience_loss"]
        if self.coverage:
            loss += self._coverage_switch() * outputs["coverage_loss"]
        is_right = outputs["predicted_ids"] == self._target_ids(batch)
        values = {
            "loss": loss,
            "accuracy": tf.cast(is_right, tf.float32),
            "coverage_loss": outputs["coverage_loss"],
        }
        return values, tf.cast(batch["dec_padding_mask"], tf.float32)

    def options(self) -> dict[str, Any]:
        return {
            **{
                name: int(getattr(self, name))
                for name in ("vocab_size", "emb_dim", "hidden_dim", "coverage_from", "unk_id")
            },
            **{
                name: getattr(self, name)
                for name in (
                    "pointer_gen",
                    "coverage",
                    "label_smoothing",
                    "tie_embeddings",
                    "cues",
                    "salience",
                )
            },
            "dropout": self.dropout.rate,
            "word_dropout": self.hide_words.rate,
            "embedding": self.given_embedding,
        }

    def _salience_loss(self, batch: Batch, memory: Memory) -> tf.Tensor:
        """[B]: each target token's share of its article's loss."""
        is_target = batch["dec_padding_mask"] > 0
        is_same = self._told_apart(self.source_ids(batch))[:, :, None] == batch["target_batch"][:, None]
        labels = tf.cast(tf.reduce_any(is_same & is_target[:, None], 2), tf.float32)
        losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, self.salience_logits(memory))  # [B, S]
        tokens = tf.math.count_nonzero(is_target, 1, dtype=tf.float32)
        return tf.math.divide_no_nan(tf.reduce_sum(tf.where(memory.live, losses, 0.0), 1), tokens)

    def _told_apart(self, source_ids: tf.Tensor) -> tf.Tensor:
        """Without extended ids, each `[UNK]` counts as a word that stands nowhere else."""
        if self.pointer_gen:
            return source_ids
        own_ids = self.vocab_size + tf.range(tf.shape(source_ids)[1])
        return tf.where(source_ids == self.unk_id, own_ids, source_ids)

    def _coverage_switch(self) -> tf.Tensor | float:
        if not self.coverage_from or getattr(self, "optimizer", None) is None:
            return 1.0
        return tf.cast(batches_applied(self.optimizer) >= self.coverage_from, tf.float32)

    def _checked(self, batch: Batch) -> Batch:
        plain = batch["enc_batch"]
        fits = tf.maximum(tf.reduce_max(plain), tf.reduce_max(batch["dec_batch"])) < self.vocab_size
        if _EXTENDED in batch:
            fits &= tf.reduce_all((batch[_EXTENDED] == plain) | (batch[_EXTENDED] >= self.vocab_size))
        with self.ids_asserted(fits):
            return {**batch, **{key: tf.identity(batch[key]) for key in ("enc_batch", "dec_batch")}}

    def _with_hidden_words(self, batch: Batch) -> Batch:
        """Makes some of each article's words unknown, wherever they occur in its record."""
        plain, size = batch["enc_batch"], self.vocab_size
        is_drawn = self.hide_words(tf.ones([tf.shape(plain)[0], size]), training=True) == 0  # [B, V]
        is_drawn &= tf.range(size) >= NUM_SPECIALS + int(_NEVER_HIDDEN * size)

        def is_hidden(ids: tf.Tensor) -> tf.Tensor:
            in_article = True if ids is plain else tf.reduce_any(ids[:, :, None] == plain[:, None], 2)
            return tf.gather(is_drawn, tf.minimum(ids, size - 1), batch_dims=1) & (ids < size) & in_article

        changed = {
            key: tf.where(is_hidden(batch[key]), self.unk_id, batch[key])
            for key in ("enc_batch", "dec_batch")
        }
        if self.pointer_gen:  # Far beyond the vocabulary, they can only be copied.
            changed[_EXTENDED] = tf.where(is_hidden(plain), plain + _HIDDEN, batch[_EXTENDED])
            target = batch["target_batch"]
            changed["target_batch"] = tf.where(is_hidden(target), target + _HIDDEN, target)
        return {**batch, **changed}

    def _target_ids(self, batch: Batch) -> tf.Tensor:
        """With no pointer an extended id means [UNK], whose id in any convention the article shows."""
        target, plain = batch["target_batch"], batch["enc_batch"]
        if self.pointer_gen:
            return target
        unk_id = tf.reduce_max(tf.where(batch.get(_EXTENDED, plain) >= self.vocab_size, plain, 0))
        return tf.where(target < self.vocab_size, target, unk_id)


def _with_first_position(batch: Batch, unk_id: int) -> Batch:
    """An empty article reads as one `[UNK]`, since attention needs a position."""
    missing = [[0, 0], [0, tf.maximum(1 - tf.shape(batch["enc_batch"])[1], 0)]]
    firsts = {"enc_batch": unk_id, "enc_padding_mask": 1, _EXTENDED: unk_id, SHAPES_PORT.name: 0}
    wide = {name: tf.pad(batch[name], missing) for name in firsts if name in batch}
    mask = wide["enc_padding_mask"]
    is_new = (tf.range(tf.shape(mask)[1]) == 0) & (tf.cast(mask, tf.float32) == 0)  # [B, S]
    return {
        **batch,
        **{name: tf.where(is_new, tf.cast(firsts[name], ids.dtype), ids) for name, ids in wide.items()},
    }


def _shapes(batch: Batch) -> tf.Tensor:
    """They are not among the model's needs, so that any run's model takes any `Summarize` task's batches."""
    if SHAPES_PORT.name in batch:
        return batch[SHAPES_PORT.name]
    message = "This model does better with the shapes of words. Use Summarize(..., word_shapes=True)."
    warnings.warn(message, DataWarning, stacklevel=2)
    return tf.zeros_like(batch["enc_batch"])
