"""What the readers share."""

from typing import Any

import keras
from keras import ops

from tfpipe.errors import check_integer, check_number
from tfpipe.layers.attention import LOG_ZERO
from tfpipe.layers.backend import Tensor
from tfpipe.layers.dense import dense
from tfpipe.layers.dropout import Dropout
from tfpipe.layers.rows import at_least_one_column, gather_in_rows, sequence_mask
from tfpipe.models.model import Batch, Model, embedding_for
from tfpipe.ports import EXAMPLE_MASK, NUM_SPECIALS, Port, named
from tfpipe.tasks.ports import CHOICE_PORTS, TEXT_PORTS


class Reader(Model):
    """A model of questions. It brings its own loss.

    Args:
        vocab_size: `len(task.vocab)`.
        emb_dim: The width of the embedding that all texts share.
        hidden_dim: The units of each LSTM and hidden layer.
        dropout: The rate on embeddings and on what is read from them.
        embedding: A `NeuralVocab`, whose width then replaces `emb_dim`.
    """

    port_advice = (
        "Use a MultipleChoice task, and dataset() without as_supervised. Data with candidates or classes "
        "suits bow, conditional and attentive, and data with spans suits span."
    )

    def __init__(
        self,
        vocab_size: int,
        *,
        emb_dim: int = 64,
        hidden_dim: int = 64,
        dropout: float = 0.0,
        embedding: keras.Layer | None = None,
        **kwargs: Any,
    ) -> None:
        check_integer("vocab_size", vocab_size, NUM_SPECIALS + 1)
        check_integer("emb_dim", emb_dim, 1)
        check_integer("hidden_dim", hidden_dim, 1)
        check_number("dropout", dropout, below=1)
        super().__init__(["loss", "accuracy"], **kwargs)
        self.vocab_size, self.hidden_dim = vocab_size, hidden_dim
        # Layers' names sort before "layers". Keras would store a later one by position, not by name.
        self.embedding = embedding_for(vocab_size, emb_dim, embedding, self.dtype_policy)
        self.emb_dim = self.embedding.output_dim
        self.dropout = Dropout(dropout, name="dropout", dtype=self.dtype_policy)
        self.make_layers()
        self.built = True

    def make_layers(self) -> None:
        raise NotImplementedError

    def embed(self, batch: Batch, name: str, training: bool) -> tuple[Tensor, Tensor]:
        """[B, S, E] and [B, S] bool. An empty text reads as one `[PAD]`, so that every row has a position."""
        ids = at_least_one_column(batch[name])
        live = sequence_mask(ops.maximum(batch[f"{name}_lens"], 1), ops.shape(ids)[1])
        return self.dropout(self.embedding(ids), training=training), live

    def ids_fit(self, batch: Batch) -> Tensor:
        texts = [batch[name] for name in ("question", "support", "candidates") if name in batch]
        return ops.all(ops.stack([ops.all(ids < self.vocab_size) for ids in texts]))

    def options(self) -> dict[str, Any]:
        return {
            **{name: int(getattr(self, name)) for name in ("vocab_size", "emb_dim", "hidden_dim")},
            "dropout": self.dropout.rate,
            "embedding": self.given_embedding,
        }


class ChoiceReader(Reader):
    """Scores each candidate by itself, from its words and a summary of the question and its support.

    So classes and a question's own candidates are scored alike, and their order cannot matter.
    """

    needs = (
        *TEXT_PORTS,
        *named(CHOICE_PORTS, "candidates", "candidate_lens", "candidate_mask", "targets"),
        EXAMPLE_MASK,
    )
    gives = (Port("candidate_log_probs", "float32", ("candidate",), "The log probability of each candidate"),)

    def make_layers(self) -> None:
        width = self.make_encoder()
        self.combine = dense(4 * width, self.hidden_dim, "combine", self.dtype_policy, activation="relu")
        self.ask = dense(self.hidden_dim, self.emb_dim, "ask", self.dtype_policy)

    def make_encoder(self) -> int:
        """Makes the `encoder` of `summarise`, and returns the width of what it gives."""
        raise NotImplementedError

    def summarise(self, batch: Batch, training: bool) -> tuple[Tensor, Tensor]:
        """[B, D] for the support, and for the question."""
        support, question = self.encoder(
            self.embed(batch, "support", training), self.embed(batch, "question", training)
        )
        return support.summary, question.summary

    def call(self, batch: Batch, training: bool = False) -> dict[str, Tensor]:
        self.check_batch(batch, training=False)
        batch = self.with_checked_ids(batch)
        support, question = self.summarise(batch, training)
        both = ops.concatenate([support, question, question - support, question * support], -1)
        wanted = self.ask(self.dropout(self.combine(both), training=training))  # [B, E]
        live = sequence_mask(batch["candidate_lens"], ops.shape(batch["candidates"])[2])
        candidates = masked_mean(self.embedding(batch["candidates"]), live)  # [B, C, E]
        scores = ops.cast((candidates @ wanted[..., None])[..., 0], "float32")
        return {
            "candidate_log_probs": ops.log_softmax(ops.where(batch["candidate_mask"] > 0, scores, LOG_ZERO))
        }

    def terms(self, batch: Batch, outputs: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """Any right answer will do, so their probabilities add up."""
        log_probs, targets = outputs["candidate_log_probs"], ops.cast(batch["targets"], "float32")
        values = {
            "loss": -ops.logsumexp(ops.where(targets > 0, log_probs, LOG_ZERO), 1),
            "accuracy": gather_in_rows(targets, ops.argmax(log_probs, 1)[:, None])[:, 0],
        }
        return values, ops.cast(batch[EXAMPLE_MASK.name], "float32")


def masked_mean(values: Tensor, live: Tensor) -> Tensor:
    """[..., S, D] and [..., S] bool → [..., D]"""
    weights = ops.cast(live, values.dtype)[..., None]
    return ops.sum(values * weights, -2) / ops.maximum(ops.sum(weights, -2), 1)
