"""The pointer-generator of See, Liu and Manning (2017), "Get To The Point"."""

from typing import Annotated, Any

import keras
from keras import ops

from tfpipe.core.checks import Flag, Natural, Positive, Rate, checked, whole
from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import NUM_SPECIALS, Port, VocabSize, named
from tfpipe.summarize.model.cues import NUM_CUES, mean_at_words, word_cues
from tfpipe.summarize.model.decoder import Decoder, Step, unroll
from tfpipe.summarize.model.encoder import Encoder
from tfpipe.summarize.model.head import Head
from tfpipe.summarize.model.mixture import Mixture
from tfpipe.summarize.model.real_tokens import RealTokens
from tfpipe.summarize.ports import COPY_PORTS, PLAIN_PORTS, SHAPES_PORT
from tfpipe.training.layers.attention import LOG_ZERO, Memory
from tfpipe.training.layers.backend import ID_DTYPE, Tensor
from tfpipe.training.layers.common import Dropout, dense
from tfpipe.training.layers.rows import at_least_one_column, gather_in_rows, number_words
from tfpipe.training.layers.softmax import Softmax
from tfpipe.training.model import Batch, Model, embedding_for
from tfpipe.training.optimizers import batches_applied
from tfpipe.training.steps.batch import BATCHES_APPLIED

_EXTENDED = "enc_batch_extend_vocab"
_IDS = ("enc_batch", _EXTENDED, "dec_batch", "target_batch")
_HIDDEN = 2**30  # What word dropout adds to an extended id.
_NEVER_HIDDEN = 0.02  # The share of the vocabulary, its commonest words, that word dropout spares.
_SALIENCE_WEIGHT = 0.3
_FIRST_SALIENCE_LOGIT = -3.0  # Few of an article's words are in its summary.


@keras.saving.register_keras_serializable("tfpipe")
class PointerGenerator(Model):
    """An attentive LSTM summariser that can copy words from its article. It brings its own loss.

    Called on a batch, it returns a dict with `log_prob`, `predicted_ids`, `coverage_loss` and `p_gen`, each
    of shape [batch, target], and `attention`, of shape [batch, target, source]. They are 0 on padding.

    Example:
        ```python
        model = tfpipe.models.PointerGenerator(len(vocab))
        model.compile(keras.optimizers.Adagrad(0.15, global_clipnorm=2.0))
        model.fit(loader.dataset(), epochs=3, shuffle=False)
        ```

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
        **kwargs: Those of any Keras model, such as `dtype`.

    Raises:
        ConfigError: If an argument is out of range, or a batch lacks a tensor that the model needs.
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
    port_advice = (
        "Use a Summarize task with the model's pointer_gen, and with word_shapes=True if it has cues. "
        "Call dataset() without as_supervised."
    )

    @checked
    def __init__(
        self,
        vocab_size: VocabSize,
        *,
        emb_dim: Positive = 128,
        hidden_dim: Positive = 256,
        pointer_gen: bool = True,
        coverage: bool = False,
        coverage_from: Natural = 0,
        dropout: Rate = 0.0,
        word_dropout: Rate = 0.0,
        unk_id: Annotated[int, whole(0, NUM_SPECIALS - 1)] = 1,
        label_smoothing: Rate = 0.0,
        tie_embeddings: bool = False,
        embedding: keras.Layer | None = None,
        cues: Flag = False,
        salience: Flag = False,
        **kwargs: Any,
    ) -> None:
        if coverage_from and not coverage:
            raise ConfigError("coverage_from needs coverage=True.")
        super().__init__(
            ["loss", "accuracy", "coverage_loss"] if coverage else ["loss", "accuracy"], **kwargs
        )
        self.vocab_size, self.hidden_dim, self.pointer_gen = vocab_size, hidden_dim, pointer_gen
        self.coverage, self.coverage_from, self.unk_id = coverage, coverage_from, unk_id
        self.counts_batches = bool(coverage_from)
        self.label_smoothing, self.tie_embeddings = label_smoothing, tie_embeddings
        self.cues, self.salience = cues, salience
        dtype = self.dtype_policy

        # These names sort before "layers". Keras would store a later one by position, not by name.
        self.embedding = embedding_for(vocab_size, emb_dim, embedding, dtype)
        self.emb_dim = emb_dim = self.embedding.output_dim
        self.encoder = Encoder(emb_dim + NUM_CUES if cues else emb_dim, hidden_dim, dtype)
        self.decoder = Decoder(emb_dim, hidden_dim, coverage, dtype)
        self.head = Head(vocab_size, emb_dim, hidden_dim, pointer_gen, tie_embeddings, dropout, dtype)
        self.dropout = Dropout(dropout, name="dropout", dtype=dtype)
        self.hide_words = Dropout(word_dropout, name="hide_words", dtype="float32")
        if cues:
            self.echo = dense(2 * hidden_dim, emb_dim, "echo", dtype, use_bias=False)
        if salience:
            rare = keras.initializers.Constant(_FIRST_SALIENCE_LOGIT)
            self.highlight = dense(2 * hidden_dim, 1, "highlight", dtype, bias_initializer=rare)
        self.built = True

    @property
    def needs(self) -> tuple[Port, ...]:  # type: ignore[override]
        plain = ("enc_batch", "enc_padding_mask", "dec_batch", "target_batch", "dec_padding_mask")
        ports = named(PLAIN_PORTS + COPY_PORTS, *((*plain, _EXTENDED) if self.pointer_gen else plain))
        return (*ports, SHAPES_PORT) if self.cues else ports

    def call(self, batch: Batch, training: bool = False) -> dict[str, Tensor]:
        self.check_batch(batch)
        batch = {**batch, **{name: ops.cast(batch[name], ID_DTYPE) for name in _IDS if name in batch}}
        batch = {**self.with_checked_ids(_with_first_position(batch, self.unk_id))}
        batch["target_batch"] = self._target_ids(batch)
        if training and self.hide_words.rate:
            batch = self._with_hidden_words(batch)
        memory, first = self.encode(batch, training)
        if self.coverage_from and training:  # Its weights are 0, and stay so while they see no coverage.
            memory = memory._replace(sees_coverage=self._coverage_switch(batch))
        previous = ops.pad(batch["target_batch"], [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
        embedded = self.feedback(batch["dec_batch"], previous, self.source_ids(batch), memory, training)
        steps = unroll(self.decoder, ops.transpose(embedded, [1, 0, 2]), first, memory)

        # The projection is the costly part, so it runs once, and on the N real tokens alone.
        tokens = RealTokens(batch["dec_padding_mask"] > 0)
        outputs = self._outputs(Step(*map(tokens.from_steps, steps)), batch, tokens, training)
        if training and self.salience:
            outputs["salience_loss"] = tokens.from_rows(self._salience_loss(batch, memory))
        outputs = {name: tokens.padded(values) for name, values in outputs.items()}
        return outputs | {"predicted_ids": ops.cast(outputs["predicted_ids"], "int32")}

    def _outputs(
        self, step: Step, batch: dict[str, Tensor], tokens: RealTokens, training: bool
    ) -> dict[str, Tensor]:
        """For each of the N tokens."""
        targets, source_ids = tokens.from_steps(ops.transpose(batch["target_batch"])), self.source_ids(batch)
        projection = self.head(step, training=training), *self.head.kernel_and_bias(self.embedding)
        vocab = Softmax(*projection)
        logits, log_sum = vocab.logits_at(ops.minimum(targets, self.vocab_size - 1))
        log_vocab = ops.where(targets < self.vocab_size, logits - log_sum, LOG_ZERO)
        mixture = self.mixture(step, tokens.from_rows(source_ids))
        likeliest = mixture.mode(vocab, tokens.from_rows(number_words(source_ids)[0]))
        attention = ops.exp(step.log_attention)  # [N, S]
        outputs = {
            "log_prob": mixture.log_prob(targets, log_vocab),
            "predicted_ids": likeliest % _HIDDEN,
            "coverage_loss": ops.sum(ops.minimum(attention, step.coverage - attention), 1),
            "p_gen": ops.exp(mixture.log_generate),
            "attention": attention,
        }
        if training and self.label_smoothing:
            features, kernel, bias = (ops.cast(tensor, "float32") for tensor in projection)
            outputs["mean_log_prob"] = ops.matmul(features, ops.mean(kernel, 1)) + ops.mean(bias) - log_sum
        return outputs

    def encode(self, batch: Batch, training: bool = False) -> tuple[Memory, Step]:
        """Reads the articles, and sets the decoder up."""
        live = batch["enc_padding_mask"] > 0
        words = self.embed(batch["enc_batch"], training)
        if self.cues:
            cues = word_cues(self._told_apart(self.source_ids(batch)), batch[SHAPES_PORT.name], words.dtype)
            words = ops.concatenate([words, cues], 2)
        states, hidden, cell = self.encoder(words, live)
        memory = self.decoder.attention.remember(self.dropout(states, training=training), live)
        return memory, self.decoder.before_first_step(memory, hidden, cell)

    def embed(self, ids: Tensor, training: bool = False) -> Tensor:
        return self.dropout(self.embedding(ids), training=training)

    def feedback(
        self, plain: Tensor, ids: Tensor, source_ids: Tensor, memory: Memory, training: bool = False
    ) -> Tensor:
        """The decoder's [B, T, E] inputs, from the plain and the extended ids of the words before.

        With `cues` this is the selective read of Gu et al. (2016): it tells one `[UNK]` from another.
        """
        embedded = self.embed(plain, training)
        if not self.cues:
            return embedded
        read = mean_at_words(memory.states, ids, self._told_apart(source_ids), memory.live)
        return embedded + self.echo(read)

    def salience_logits(self, memory: Memory) -> Tensor:
        """[B, S] float32: that the summary has the word at each place."""
        return ops.cast(self.highlight(memory.states)[..., 0], "float32")

    def mixture(self, step: Step, source_ids: Tensor) -> Mixture:
        """How each of N steps divides between the vocabulary and the article."""
        if not self.pointer_gen:
            never = ops.full(ops.shape(source_ids), LOG_ZERO)
            return Mixture(ops.zeros_like(step.coverage[:, 0]), never, source_ids)
        logit = self.head.generate_logit(step)  # [N]
        log_copy = ops.log_sigmoid(-logit)[:, None] + step.log_attention
        return Mixture(ops.log_sigmoid(logit), log_copy, source_ids)

    def source_ids(self, batch: Batch) -> Tensor:
        return batch[_EXTENDED if self.pointer_gen else "enc_batch"]

    def terms(self, batch: Batch, outputs: Batch) -> tuple[dict[str, Tensor], Tensor]:
        loss = -outputs["log_prob"]
        if "mean_log_prob" in outputs:
            loss = loss + self.label_smoothing * (outputs["log_prob"] - outputs["mean_log_prob"])
        if "salience_loss" in outputs:
            loss = loss + _SALIENCE_WEIGHT * outputs["salience_loss"]
        if self.coverage:
            loss = loss + self._coverage_switch(batch) * outputs["coverage_loss"]
        targets = ops.cast(self._target_ids(batch), ID_DTYPE)
        is_right = ops.cast(outputs["predicted_ids"], ID_DTYPE) == targets
        values = {
            "loss": loss,
            "accuracy": ops.cast(is_right, "float32"),
            "coverage_loss": outputs["coverage_loss"],
        }
        return values, ops.cast(batch["dec_padding_mask"], "float32")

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

    def _salience_loss(self, batch: Batch, memory: Memory) -> Tensor:
        """[B]: each target token's share of its article's loss."""
        is_target = batch["dec_padding_mask"] > 0
        is_same = self._told_apart(self.source_ids(batch))[:, :, None] == batch["target_batch"][:, None]
        labels = ops.cast(ops.any(is_same & is_target[:, None], 2), "float32")
        losses = ops.binary_crossentropy(labels, self.salience_logits(memory), from_logits=True)  # [B, S]
        tokens = ops.sum(ops.cast(is_target, "float32"), 1)
        return ops.divide_no_nan(ops.sum(ops.where(memory.live, losses, 0.0), 1), tokens)

    def _told_apart(self, source_ids: Tensor) -> Tensor:
        """Without extended ids, each `[UNK]` counts as a word that stands nowhere else."""
        if self.pointer_gen:
            return source_ids
        own_ids = self.vocab_size + ops.arange(ops.shape(source_ids)[1], dtype=source_ids.dtype)
        return ops.where(source_ids == self.unk_id, own_ids, source_ids)

    def _coverage_switch(self, batch: Batch) -> Tensor:
        if not self.coverage_from or getattr(self, "optimizer", None) is None:
            return 1.0
        count = (
            ops.max(batch[BATCHES_APPLIED]) if BATCHES_APPLIED in batch else batches_applied(self.optimizer)
        )
        return ops.cast(count >= self.coverage_from, "float32")

    def ids_fit(self, batch: Batch) -> Tensor:
        plain, size = batch["enc_batch"], self.vocab_size
        extended = batch.get(_EXTENDED, plain)
        agree = ops.all((extended == plain) | (extended >= size))
        return ops.all(plain < size) & ops.all(batch["dec_batch"] < size) & agree

    def _with_hidden_words(self, batch: Batch) -> dict[str, Tensor]:
        """Makes some of each article's words unknown, wherever they occur in its record."""
        plain, size = batch["enc_batch"], self.vocab_size
        is_drawn = self.hide_words(ops.ones([ops.shape(plain)[0], size]), training=True) == 0  # [B, V]
        first = NUM_SPECIALS + int(_NEVER_HIDDEN * size)

        def is_hidden(ids: Tensor) -> Tensor:
            in_article = True if ids is plain else ops.any(ids[:, :, None] == plain[:, None], 2)
            may_hide = (ids >= first) & (ids < size) & in_article
            return gather_in_rows(is_drawn, ops.minimum(ids, size - 1)) & may_hide

        changed = {
            key: ops.where(is_hidden(batch[key]), self.unk_id, batch[key])
            for key in ("enc_batch", "dec_batch")
        }
        if self.pointer_gen:  # Far beyond the vocabulary, they can only be copied.
            changed[_EXTENDED] = ops.where(is_hidden(plain), plain + _HIDDEN, batch[_EXTENDED])
            target = batch["target_batch"]
            changed["target_batch"] = ops.where(is_hidden(target), target + _HIDDEN, target)
        return {**batch, **changed}

    def _target_ids(self, batch: Batch) -> Tensor:
        """With no pointer an extended id means [UNK], whose id in any convention the article shows."""
        target, plain = batch["target_batch"], batch["enc_batch"]
        if self.pointer_gen:
            return target
        unk_id = ops.max(ops.where(batch.get(_EXTENDED, plain) >= self.vocab_size, plain, 0))
        return ops.where(target < self.vocab_size, target, unk_id)


def _with_first_position(batch: Batch, unk_id: int) -> Batch:
    """An empty article reads as one `[UNK]`, since attention needs a position."""
    firsts = {"enc_batch": unk_id, "enc_padding_mask": 1, _EXTENDED: unk_id, SHAPES_PORT.name: 0}
    wide = {name: at_least_one_column(batch[name]) for name in firsts if name in batch}
    mask = ops.cast(wide["enc_padding_mask"], "bool")
    is_new = (ops.arange(ops.shape(mask)[1], dtype=ID_DTYPE) == 0) & ~mask  # [B, S]
    return {**batch, **{name: ops.where(is_new, firsts[name], ids) for name, ids in wide.items()}}
