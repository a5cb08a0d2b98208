"""From an article's ids to its summaries' ids, on any backend."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import keras
from keras import ops

from tfpipe.summarize.decoding.beam_search import BeamSearch, Hypotheses
from tfpipe.summarize.decoding.consensus import by_consensus
from tfpipe.summarize.model.cues import mean_at_words
from tfpipe.summarize.model.decoder import Step
from tfpipe.summarize.model.pointer_generator import PointerGenerator
from tfpipe.training.layers.attention import Memory
from tfpipe.training.layers.backend import Tensor
from tfpipe.training.layers.rows import sequence_mask
from tfpipe.training.model import Batch

if TYPE_CHECKING:  # It needs TensorFlow, and the search does not.
    from tfpipe.text.vocab import Vocab

TINY = 1e-37  # A word whose probability underflows still ranks above a forbidden one.


@dataclass(frozen=True)
class PointerSearch:
    """Beam search over a pointer-generator's extended vocabulary."""

    model: PointerGenerator
    vocab: "Vocab"
    search: BeamSearch
    coverage_penalty: float
    consensus: bool

    @property
    def can_copy(self) -> bool:
        return self.model.pointer_gen

    def best(self, batch: Batch) -> Hypotheses:
        """`batch` has the model's inputs, and `copyable`, [B, unknown] bool: which may be written."""
        memory, first = self.model.encode(batch)
        source_ids = self.model.source_ids(batch)
        best = self._hypotheses(memory, first, source_ids, batch["copyable"])
        return by_consensus(best, self._salience(best.ids, source_ids, memory)) if self.consensus else best

    def explanation(self, batch: Batch) -> dict[str, Tensor]:
        """What the model does at each token of `batch`'s `target_batch`, which has `dec_lens`."""
        ids = batch["target_batch"]  # [B, T]
        plain = plain_ids(ids, self.vocab)
        inputs = ops.pad(plain, [[0, 0], [1, 0]], constant_values=self.vocab.start_id)[:, :-1]
        live = ops.cast(sequence_mask(batch["dec_lens"], ops.shape(ids)[1]), "float32")
        outputs = self.model({**batch, "dec_batch": inputs, "dec_padding_mask": live})
        holds_word = ids[:, :, None] == self.model.source_ids(batch)[:, None]  # [B, T, S]
        copied = (1 - outputs["p_gen"]) * ops.sum(ops.where(holds_word, outputs["attention"], 0.0), 2)
        share = ops.minimum(ops.divide_no_nan(copied, ops.exp(outputs["log_prob"])), 1.0)
        return {"attention": outputs["attention"], "p_gen": outputs["p_gen"], "copied": share}

    def _hypotheses(self, memory: Memory, first: Step, source_ids: Tensor, copyable: Tensor) -> Hypotheses:
        model, (batch_size, unknown) = self.model, ops.shape(copyable)
        kernel, bias = model.head.kernel_and_bias(model.embedding)
        memory, first, source_ids, printable = keras.tree.map_structure(
            lambda tensor: None if tensor is None else ops.repeat(tensor, self.search.beams, 0),
            (memory, first, source_ids, printable_ids(copyable, self.vocab)),
        )

        def step(ids: Tensor, previous: Step) -> tuple[Tensor, Step]:
            plain = plain_ids(ids, self.vocab)
            embedded = model.feedback(plain[:, None], ids[:, None], source_ids, memory)[:, 0]
            current = model.decoder(embedded, previous, memory)
            in_vocab = ops.softmax(ops.cast(ops.add(model.head(current) @ kernel, bias), "float32"))
            probs = model.mixture(current, source_ids).dense(in_vocab, unknown)
            log_probs = ops.where(printable, ops.log(ops.maximum(probs, TINY)), -math.inf)
            if self.coverage_penalty:
                excess = ops.maximum(current.coverage, 1.0) - ops.maximum(previous.coverage, 1.0)
                log_probs = log_probs - self.coverage_penalty * ops.sum(excess, 1, keepdims=True)
            return log_probs, current

        return self.search(step, first, batch_size, self.vocab.start_id, self.vocab.stop_id)

    def _salience(self, ids: Tensor, source_ids: Tensor, memory: Memory) -> Tensor | None:
        """For [B, K, T] ids, the chance that the right summary has each; 0 if the article lacks it."""
        if not self.model.salience:
            return None
        chances = ops.sigmoid(self.model.salience_logits(memory))[..., None]  # [B, S, 1]
        words = ops.reshape(ids, [-1, self.search.beams * self.search.max_length])
        return ops.reshape(mean_at_words(chances, words, source_ids, memory.live), ops.shape(ids))


def plain_ids(ids: Tensor, vocab: "Vocab") -> Tensor:
    return ops.where(ids < len(vocab), ids, vocab.unk_id)


def printable_ids(copyable: Tensor, vocab: "Vocab") -> Tensor:
    """[B, V + unknown] bool: the ids that an article's summary may use."""
    ids = ops.arange(len(vocab))
    known = (ids != vocab.pad_id) & (ids != vocab.unk_id) & (ids != vocab.start_id)
    return ops.concatenate([ops.broadcast_to(known, (ops.shape(copyable)[0], len(vocab))), copyable], 1)
