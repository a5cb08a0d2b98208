"""Beam search over any Keras model that was trained on `dataset(as_supervised=True)`."""

import math
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import EXAMPLE_MASK
from tfpipe.summarize.decoding.beam_search import BeamSearch, Hypotheses
from tfpipe.summarize.decoding.consensus import by_consensus
from tfpipe.summarize.decoding.pointer_search import TINY, plain_ids, printable_ids
from tfpipe.summarize.task import Summarize
from tfpipe.training.layers.backend import Tensor
from tfpipe.training.model import Batch


@dataclass(frozen=True)
class PlainSearch:
    """The model keeps no state that we could know of, so each step calls it on all the words so far."""

    model: keras.Model
    task: Summarize
    search: BeamSearch
    consensus: bool

    @property
    def can_copy(self) -> bool:
        return self.task.pointer_gen

    def best(self, batch: Batch) -> Hypotheses:
        """`batch` has the model's inputs, and `copyable`, [B, unknown] bool: which may be written."""
        vocab, places = self.task.vocab, ops.arange(self.search.max_length)
        inputs = {name: ops.repeat(tensor, self.search.beams, 0) for name, tensor in batch.items()}
        printable = printable_ids(inputs.pop("copyable"), vocab)  # [B·K, V + unknown]
        none = ops.zeros_like(inputs["enc_lens"])  # [B·K]
        inputs[EXAMPLE_MASK.name] = ops.ones_like(none, "float32")

        def step(ids: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
            written, lengths = state  # [B·K, T], [B·K]
            written = ops.where(places == lengths[:, None], plain_ids(ids, vocab)[:, None], written)
            outputs = self.model(inputs | {"dec_batch": written, "dec_lens": lengths + 1}, training=False)
            self._require_scores(outputs)
            log_probs = _log_probs(ops.cast(ops.take(outputs, lengths[0], 1), "float32"))
            width = ops.shape(log_probs)[1]
            allowed = ops.pad(printable, [[0, 0], [0, width]])[:, :width]
            return ops.where(allowed, log_probs, -math.inf), (written, lengths + 1)

        empty = none[:, None] + ops.full_like(places, vocab.pad_id)
        articles = ops.shape(batch["enc_lens"])[0]
        best = self.search(step, (empty, none), articles, vocab.start_id, vocab.stop_id)
        return by_consensus(best) if self.consensus else best

    def _require_scores(self, outputs: Any) -> None:
        shape, size = getattr(outputs, "shape", None), len(self.task.vocab)
        if shape is None or len(shape) != 3 or (shape[-1] or size) < size:
            raise ConfigError(
                f"The model gives {type(outputs).__name__ if shape is None else tuple(shape)}, and not "
                f"a score for each of the vocabulary's {size:,} ids at each step.\n"
                "Make it give one tensor, [batch, target, ids], and pass the task that it was trained on."
            )


def require_plain_model(model: Any, task: Any, coverage_penalty: float) -> None:
    if not isinstance(model, keras.Model) or not isinstance(task, Summarize):
        raise ConfigError(
            f"A Predictor cannot use a {type(model).__name__} with a {type(task).__name__}.\n"
            "Give a Keras model and its Summarize, or a model of transformers and its TextToText."
        )
    if coverage_penalty:
        raise ConfigError("coverage_penalty needs a pointer-generator's attention. Leave it out.")


def _log_probs(scores: Tensor) -> Tensor:
    """From [n, ids] logits, or from probabilities, which are known by their sign and their sum."""
    are_probs = ops.all(scores >= 0, 1) & (ops.abs(ops.sum(scores, 1) - 1) < 0.02)
    return ops.where(are_probs[:, None], ops.log(ops.maximum(scores, TINY)), ops.log_softmax(scores))
