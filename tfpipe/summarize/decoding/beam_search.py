"""Beam search over a batch, with shapes that never change. It knows nothing of the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import keras
from keras import ops

from tfpipe.core.checks import Natural, Positive, check_fields, real
from tfpipe.core.errors import ConfigError
from tfpipe.training.layers.backend import Tensor
from tfpipe.training.layers.rows import add_in_rows, gather_in_rows

# ([B·K] ids, state) → ([B·K, ids] log probabilities, state). A state is a nest of [B·K, ...] tensors.
StepFunction = Callable[[Tensor, Any], tuple[Tensor, Any]]


class _Beams(NamedTuple):
    ids: Tensor  # [B, K, max_length]
    last_ids: Tensor  # [B, K]
    scores: Tensor  # [B, K]: sums of log probabilities, best first; -inf for no hypothesis


class Hypotheses(NamedTuple):
    """Each article's K best, best first."""

    ids: Tensor  # [B, K, max_length], without the start and the stop
    lengths: Tensor  # [B, K]
    scores: Tensor  # [B, K]; -inf for no hypothesis


class _Results(NamedTuple):
    best: Hypotheses  # The finished ones, or the open ones while none has finished.
    num_finished: Tensor  # [B]
    done: Tensor  # [B] bool


@dataclass(frozen=True)
class BeamSearch:
    """A hypothesis scores its log probability, divided by its length to the power of `length_penalty`.

    An article is done once `beams` hypotheses have finished, and no open one scores higher. Without the
    second condition, a confident model's hopeless other beams can all stop before its good one.
    """

    beams: Positive
    min_length: Natural
    max_length: Positive
    no_repeat_ngram: Natural
    length_penalty: Annotated[float, real(below=10)] = 1.0

    def __post_init__(self) -> None:
        check_fields(self)
        if self.min_length > self.max_length:
            raise ConfigError(
                f"min_length ({self.min_length}) is above max_length ({self.max_length}).\nRaise that too."
            )

    def __call__(
        self, step: StepFunction, state: Any, batch_size: Tensor, start_id: int, stop_id: int
    ) -> Hypotheses:
        none = ops.zeros((batch_size,), "int32")
        beams = _Beams(
            ops.zeros((batch_size, self.beams, self.max_length), "int32"),
            ops.full((batch_size, self.beams), start_id, "int32"),
            ops.where(ops.arange(self.beams) == none[:, None], 0.0, -math.inf),  # One to begin with.
        )
        results = _Results(
            Hypotheses(beams.ids, ops.zeros_like(beams.last_ids), beams.scores), none, none > 0
        )

        def any_open(length: Tensor, beams: _Beams, results: _Results, state: Any) -> Tensor:
            return (length < self.max_length) & ~ops.all(results.done)

        def advance(length: Tensor, beams: _Beams, results: _Results, state: Any) -> tuple[Any, ...]:
            log_probs, state = step(ops.reshape(beams.last_ids, [-1]), state)
            candidates, parents = self._candidates(
                beams, self._forbid(log_probs, beams, length, stop_id), length
            )
            goes_on = ops.cast(candidates.last_ids != stop_id, "int32")  # [B, 2K]
            kept = ops.top_k(goes_on, self.beams)[1]  # [B, K]: of equals, top_k takes the first
            beams = _Beams(*(gather_in_rows(values, kept) for values in candidates))
            finished = (
                (goes_on == 0) & (ops.cumsum(goes_on, 1) < self.beams) & (candidates.scores > -math.inf)
            )
            results = self._updated(results, candidates, finished, beams, length)
            rows = gather_in_rows(parents, kept) + self.beams * ops.arange(batch_size)[:, None]
            state = keras.tree.map_structure(
                lambda values: ops.take(values, ops.reshape(rows, [-1]), 0), state
            )
            return length + 1, beams, results, state

        def advance_in_shape(*variables: Any) -> Any:
            """TensorFlow refuses a loop if it loses track of a size."""
            return keras.tree.map_structure(_like, advance(*variables), variables)

        _, _, results, _ = ops.while_loop(
            any_open, advance_in_shape, (ops.array(0, "int32"), beams, results, state)
        )
        return results.best

    def _forbid(self, log_probs: Tensor, beams: _Beams, length: Tensor, stop_id: int) -> Tensor:
        """Rules out stopping too early, and any word that would complete an n-gram a second time."""
        ids = ops.reshape(beams.ids, [-1, self.max_length])  # [B·K, L]
        words = ops.full_like(ids[:, :1], stop_id)
        forbidden = ops.broadcast_to(length < self.min_length, ops.shape(words))
        if self.no_repeat_ngram:
            repeats = ops.broadcast_to(ops.arange(self.max_length) < length, ops.shape(ids))  # [B·K, L]
            for back in range(1, self.no_repeat_ngram):  # The words before a place must be the latest ones.
                earlier = ops.pad(ids, [[0, 0], [back, 0]], constant_values=-1)[:, : self.max_length]
                repeats = repeats & (earlier == ops.take(earlier, length, 1)[:, None])
            words, forbidden = ops.concatenate([words, ids], 1), ops.concatenate([forbidden, repeats], 1)
        return add_in_rows(log_probs, words, ops.where(forbidden, -math.inf, 0.0))

    def _candidates(self, beams: _Beams, log_probs: Tensor, length: Tensor) -> tuple[_Beams, Tensor]:
        """The 2K best continuations, of which at most K stop, and the [B, 2K] beams that they continue."""
        num_ids = ops.shape(log_probs)[1]
        totals = ops.reshape(ops.reshape(beams.scores, [-1, 1]) + log_probs, [-1, self.beams * num_ids])
        scores, choices = ops.top_k(totals, 2 * self.beams, is_stable=False)
        parents, words = choices // num_ids, ops.cast(choices % num_ids, "int32")
        earlier = gather_in_rows(beams.ids, parents)  # [B, 2K, max_length]
        ids = ops.where(ops.arange(self.max_length) == length, words[:, :, None], earlier)
        return _Beams(ids, words, scores), parents

    def _updated(
        self, results: _Results, candidates: _Beams, finished: Tensor, beams: _Beams, length: Tensor
    ) -> _Results:
        finished = finished & ~results.done[:, None]
        num_finished = results.num_finished + ops.sum(ops.cast(finished, "int32"), 1)
        divisor = ops.cast(length + 1, "float32") ** self.length_penalty
        stands_in = (num_finished == 0) & (beams.scores[:, 0] > -math.inf)  # [B]
        stays = (results.num_finished > 0) | ((num_finished == 0) & ~stands_in)  # [B]

        def entrants(of: _Beams, words: Tensor, enters: Tensor) -> Hypotheses:
            scores = ops.where(enters, of.scores / divisor, -math.inf)
            return Hypotheses(of.ids, ops.zeros_like(of.last_ids) + words, scores)

        groups = (
            results.best._replace(scores=ops.where(stays[:, None], results.best.scores, -math.inf)),
            entrants(candidates, length, finished),
            entrants(beams, length + 1, stands_in[:, None]),
        )
        pool = Hypotheses(*(ops.concatenate(parts, 1) for parts in zip(*groups, strict=True)))
        order = ops.top_k(pool.scores, self.beams)[1]
        best = Hypotheses(*(gather_in_rows(values, order) for values in pool))
        unbeaten = best.scores[:, 0] >= beams.scores[:, 0] / divisor
        return _Results(best, num_finished, results.done | ((num_finished >= self.beams) & unbeaten))


def _like(new: Tensor, old: Tensor) -> Tensor:
    return new if new.shape == old.shape else ops.reshape(new, ops.shape(old))
