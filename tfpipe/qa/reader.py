"""What the readers share."""

import inspect
from typing import Any

import keras
from keras import ops

from tfpipe.core.checks import Flag, Natural, Positive, Rate, checked
from tfpipe.core.ports import EXAMPLE_MASK, NUM_SPECIALS, Port, VocabSize, named
from tfpipe.qa.layers import Highway
from tfpipe.qa.ports import CHOICE_PORTS, TEXT_PORTS, WORD_PORTS
from tfpipe.training.layers.attention import LOG_ZERO
from tfpipe.training.layers.backend import Tensor
from tfpipe.training.layers.common import Dropout, dense
from tfpipe.training.layers.rows import add_in_rows, at_least_one_column, gather_in_rows, sequence_mask
from tfpipe.training.model import Batch, Model, embedding_for

_WHOLE_VOCAB_NEEDS = (*TEXT_PORTS, *named(WORD_PORTS, "answer_ids", "answer_id_mask"), EXAMPLE_MASK)


class Reader(Model):
    """A model of questions. It brings its own loss. `ChoiceReader` describes the arguments."""

    port_advice = (
        "Use a MultipleChoice task, and dataset() without as_supervised. Data with candidates or classes "
        "suits bow, conditional, attentive and word-by-word, and data with spans suits span. "
        "A task and its model need the same whole_vocab."
    )

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """Notes the arguments, so that those of a user's subclass can be saved."""
        reader = super().__new__(cls, *args, **kwargs)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        object.__setattr__(reader, "_arguments", dict(zip(names, args, strict=False)) | kwargs)
        return reader

    @checked
    def __init__(
        self,
        vocab_size: VocabSize,
        *,
        emb_dim: Positive = 64,
        hidden_dim: Positive = 64,
        dropout: Rate = 0.0,
        highway: Natural = 0,
        embedding: keras.Layer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(["loss", "accuracy"], **kwargs)
        self.vocab_size, self.hidden_dim = vocab_size, hidden_dim
        # Layers' names sort before "layers". Keras would store a later one by position, not by name.
        self.embedding = embedding_for(vocab_size, emb_dim, embedding, self.dtype_policy)
        self.emb_dim = self.embedding.output_dim
        self.dropout = Dropout(dropout, name="dropout", dtype=self.dtype_policy)
        self.highway = Highway(highway, name="highway", dtype=self.dtype_policy) if highway else None
        self.make_layers()
        if not all(layer.built for layer in self.layers):  # `compile` and `Resume` need all the weights.
            self.call({port.name: ops.ones([2] * (1 + len(port.axes)), port.dtype) for port in self.needs})
        self.built = True

    def make_layers(self) -> None:
        raise NotImplementedError

    def embed(self, batch: Batch, name: str, training: bool) -> tuple[Tensor, Tensor]:
        """Embeds one text of a batch, through any highway layers and dropout.

        Args:
            batch: The batch that `summarise` was given.
            name: "question" or "support".
            training: Whether dropout applies.

        Returns:
            The embeddings, [batch, length, emb_dim], and a bool mask, [batch, length], that is false on
            padding. An empty text reads as one `[PAD]`, so that every row has a position.
        """
        ids = at_least_one_column(batch[name])
        live = sequence_mask(ops.maximum(batch[f"{name}_lens"], 1), ops.shape(ids)[1])
        embedded = self.embedding(ids)
        return self.dropout(self.highway(embedded) if self.highway else embedded, training=training), live

    def ids_fit(self, batch: Batch) -> Tensor:
        texts = [batch[name] for name in ("question", "support", "candidates", "answer_ids") if name in batch]
        return ops.all(ops.stack([ops.all(ids < self.vocab_size) for ids in texts]))

    def options(self) -> dict[str, Any]:
        return {
            **{name: int(getattr(self, name)) for name in ("vocab_size", "emb_dim", "hidden_dim")},
            "dropout": self.dropout.rate,
            "highway": self.highway.depth if self.highway else 0,
            "embedding": self.given_embedding,
            **self._own_arguments(),
        }

    def _own_arguments(self) -> dict[str, Any]:
        """Returns the further arguments of a user's subclass: as given, or from attributes of their names."""
        classes = [kind for kind in type(self).__mro__ if issubclass(kind, Reader)]
        parameters = [
            each for kind in classes for each in inspect.signature(kind.__init__).parameters.values()
        ]
        names = {
            each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        }
        names -= inspect.signature(Reader.__init__).parameters.keys()
        kept = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return kept | {name: self._arguments[name] for name in names & self._arguments.keys()}


class ChoiceReader(Reader):
    """The base of the readers that choose among candidates. Subclass it for a reader of your own.

    It scores each candidate by itself, from its words and from summaries of the question and its support.
    So classes and a question's own candidates are scored alike, and their order cannot matter. Called on a
    batch, it returns a dict with `candidate_log_probs`, of shape [batch, candidates]. It brings its own
    loss and accuracy. A subclass gives `make_encoder` and `summarise`. Any arguments of its own are saved
    with it.

    Example:
        ```python
        @keras.saving.register_keras_serializable()
        class GRUReader(tfpipe.models.ChoiceReader):
            def make_encoder(self):
                self.gru = keras.layers.GRU(self.hidden_dim)
                self.gru.supports_masking = True  # It does, but Keras warns that it does not.
                return self.hidden_dim

            def summarise(self, batch, training):
                texts = (self.embed(batch, name, training) for name in ("support", "question"))
                return tuple(self.gru(embedded, mask=live) for embedded, live in texts)
        ```

    Args:
        vocab_size: `len(task.vocab)`.
        whole_vocab: Scores every word of the vocabulary, for a task that has this option too.
        **options: `emb_dim` (64) is the width of the embedding that all texts share, and `hidden_dim` (64)
            the units of each LSTM and hidden layer. `dropout` (0) is the rate on embeddings and on what is
            read from them. `highway` (0) is the number of highway layers over the embeddings. `embedding`
            is a `NeuralVocab`, whose width then replaces `emb_dim`.

    Raises:
        ConfigError: If an argument is out of range, or a batch lacks a tensor that the model needs.
    """

    needs = (
        *TEXT_PORTS,
        *named(CHOICE_PORTS, "candidates", "candidate_lens", "candidate_mask", "targets"),
        EXAMPLE_MASK,
    )
    gives = (Port("candidate_log_probs", "float32", ("candidate",), "The log probability of each candidate"),)

    @checked
    def __init__(self, vocab_size: int, *, whole_vocab: Flag = False, **options: Any) -> None:
        self.whole_vocab = whole_vocab
        if whole_vocab:
            self.needs = _WHOLE_VOCAB_NEEDS
        super().__init__(vocab_size, **options)

    def make_layers(self) -> None:
        width = self.make_encoder()
        self.combine = dense(4 * width, self.hidden_dim, "combine", self.dtype_policy, activation="relu")
        # It gives a vector to compare with each candidate's, or else a score for each word.
        self.ask = dense(
            self.hidden_dim, self.vocab_size if self.whole_vocab else self.emb_dim, "ask", self.dtype_policy
        )

    def make_encoder(self) -> int:
        """Makes the layers that `summarise` uses.

        Returns:
            The width of the two summaries.
        """
        raise NotImplementedError

    def summarise(self, batch: Batch, training: bool) -> tuple[Tensor, Tensor]:
        """Reads the two texts of each row.

        Args:
            batch: A batch of the loader. `embed` turns its texts into vectors.
            training: Whether the model is training.

        Returns:
            A summary of the support and one of the question, each of shape [batch, width].
        """
        support, question = self.encoder(
            self.embed(batch, "support", training), self.embed(batch, "question", training)
        )
        return support.summary, question.summary

    def call(self, batch: Batch, training: bool = False) -> dict[str, Tensor]:
        self.check_batch(batch, training=False)
        batch = self.with_checked_ids(batch)
        support, question = self.summarise(batch, training)
        both = ops.concatenate([support, question, question - support, question * support], -1)
        wanted = self.ask(self.dropout(self.combine(both), training=training))  # [B, E] or [B, V]
        if self.whole_vocab:
            scores, is_candidate = wanted, ops.arange(self.vocab_size) >= NUM_SPECIALS
        else:
            live = sequence_mask(batch["candidate_lens"], ops.shape(batch["candidates"])[2])
            candidates = masked_mean(self.embedding(batch["candidates"]), live)  # [B, C, E]
            scores, is_candidate = (candidates @ wanted[..., None])[..., 0], batch["candidate_mask"] > 0
        scores = ops.where(is_candidate, ops.cast(scores, "float32"), LOG_ZERO)  # [B, C]
        return {"candidate_log_probs": ops.log_softmax(scores)}

    def terms(self, batch: Batch, outputs: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """Gives the loss and the accuracy. Any right answer will do, so their probabilities add up."""
        log_probs = outputs["candidate_log_probs"]
        if self.whole_vocab:
            marks = ops.cast(batch["answer_id_mask"], "float32")
            targets = add_in_rows(ops.zeros_like(log_probs), batch["answer_ids"], marks)
        else:
            targets = ops.cast(batch["targets"], "float32")
        values = {
            "loss": -ops.logsumexp(ops.where(targets > 0, log_probs, LOG_ZERO), 1),
            "accuracy": gather_in_rows(targets, ops.argmax(log_probs, 1)[:, None])[:, 0],
        }
        return values, ops.cast(batch[EXAMPLE_MASK.name], "float32")


def masked_mean(values: Tensor, live: Tensor) -> Tensor:
    """[..., S, D] and [..., S] bool → [..., D]"""
    weights = ops.cast(live, values.dtype)[..., None]
    return ops.sum(values * weights, -2) / ops.maximum(ops.sum(weights, -2), 1)
