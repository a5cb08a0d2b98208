"""Beam search over a batch, in the graph. It knows nothing of the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from tfpipe.errors import ConfigError, check_integer, check_number

# ([B·K] ids, state) → ([B·K, ids] log probabilities, state). A state is a nest of [B·K, ...] tensors.
StepFunction = Callable[[tf.Tensor, Any], tuple[tf.Tensor, Any]]


class _Beams(NamedTuple):
    ids: tf.Tensor  # [B, K, max_length]
    last_ids: tf.Tensor  # [B, K]
    scores: tf.Tensor  # [B, K]: sums of log probabilities, best first; -inf for no hypothesis


class Hypotheses(NamedTuple):
    """Each article's K best, best first."""

    ids: tf.Tensor  # [B, K, max_length], without the start and the stop
    lengths: tf.Tensor  # [B, K]
    scores: tf.Tensor  # [B, K]; -inf for no hypothesis


class _Results(NamedTuple):
    best: Hypotheses  # The finished ones, or the open ones while none has finished.
    num_finished: tf.Tensor  # [B]
    done: tf.Tensor  # [B] bool


@dataclass(frozen=True)
class BeamSearch:
    """A hypothesis scores its log probability, divided by its length to the power of `length_penalty`.

    An article is done once `beams` hypotheses have finished, and no open one scores higher. Without the
    second condition, a confident model's hopeless other beams can all stop before its good one.
    """

    beams: int
    min_length: int
    max_length: int
    no_repeat_ngram: int
    length_penalty: float = 1.0

    def __post_init__(self) -> None:
        check_integer("beams", self.beams, 1)
        check_integer("min_length", self.min_length, 0)
        check_integer("max_length", self.max_length, 1)
        check_integer("no_repeat_ngram", self.no_repeat_ngram, 0)
        check_number("length_penalty", self.length_penalty, below=10)
        if self.min_length > self.max_length:
            raise ConfigError(
                f"min_length ({self.min_length}) is above max_length ({self.max_length}).\nRaise that too."
            )

    def __call__(
        self, step: StepFunction, state: Any, batch_size: tf.Tensor, start_id: int, stop_id: int
    ) -> Hypotheses:
        none = tf.zeros([batch_size], tf.int32)
        beams = _Beams(
            tf.zeros([batch_size, self.beams, self.max_length], tf.int32),
            tf.fill([batch_size, self.beams], start_id),
            tf.one_hot(none, self.beams, 0.0, -math.inf),  # One to begin with.
        )
        results = _Results(Hypotheses(beams.ids, tf.zeros_like(beams.last_ids), beams.scores), none, none > 0)

        def any_open(length: tf.Tensor, beams: _Beams, results: _Results, state: Any) -> tf.Tensor:
            return (length < self.max_length) & ~tf.reduce_all(results.done)

        def advance(length: tf.Tensor, beams: _Beams, results: _Results, state: Any) -> tuple[Any, ...]:
            log_probs, state = step(tf.reshape(beams.last_ids, [-1]), state)
            candidates, parents = self._candidates(
                beams, self._forbid(log_probs, beams, length, stop_id), length
            )
            goes_on = tf.cast(candidates.last_ids != stop_id, tf.int32)  # [B, 2K]
            kept = tf.math.top_k(goes_on, self.beams).indices  # [B, K]: of equals, top_k takes the first
            beams = _Beams(*(tf.gather(values, kept, batch_dims=1) for values in candidates))
            finished = (goes_on == 0) & (tf.cumsum(goes_on, 1) < self.beams) & (candidates.scores > -math.inf)
            results = self._updated(results, candidates, finished, beams, length)
            rows = tf.gather(parents, kept, batch_dims=1) + self.beams * tf.range(batch_size)[:, None]
            state = tf.nest.map_structure(lambda values: tf.gather(values, tf.reshape(rows, [-1])), state)
            return length + 1, beams, results, state

        loop = (tf.constant(0), beams, results, state)
        shapes = tf.nest.map_structure(lambda tensor: tensor.shape, loop)

        def advance_in_shape(*variables: Any) -> Any:
            return tf.nest.map_structure(tf.ensure_shape, advance(*variables), shapes)

        return tf.while_loop(any_open, advance_in_shape, loop)[2].best

    def _forbid(self, log_probs: tf.Tensor, beams: _Beams, length: tf.Tensor, stop_id: int) -> tf.Tensor:
        """Rules out stopping too early, and any word that would complete an n-gram a second time."""
        ids = tf.reshape(beams.ids, [-1, self.max_length])[:, :length]  # [B·K, length]
        words, forbidden = tf.fill([tf.shape(ids)[0], 1], stop_id), length < self.min_length
        forbidden = tf.broadcast_to(forbidden, tf.shape(words))
        if self.no_repeat_ngram:
            ngrams = tf.signal.frame(ids, self.no_repeat_ngram, 1)  # [B·K, n-grams, n]
            latest = tf.pad(ids, [[0, 0], [self.no_repeat_ngram, 0]])[:, length + 1 :]  # [B·K, n - 1]
            words = tf.concat([words, ngrams[:, :, -1]], 1)
            forbidden = tf.concat([forbidden, tf.reduce_all(ngrams[:, :, :-1] == latest[:, None], 2)], 1)
        at = tf.stack([tf.where(forbidden)[:, 0], tf.cast(words[forbidden], tf.int64)], 1)
        return tf.tensor_scatter_nd_update(log_probs, at, tf.fill(tf.shape(at)[:1], -math.inf))

    def _candidates(self, beams: _Beams, log_probs: tf.Tensor, length: tf.Tensor) -> tuple[_Beams, tf.Tensor]:
        """The 2K best continuations, of which at most K stop, and the [B, 2K] beams that they continue."""
        num_ids = tf.shape(log_probs)[1]
        totals = tf.reshape(tf.reshape(beams.scores, [-1, 1]) + log_probs, [-1, self.beams * num_ids])
        scores, choices = tf.math.top_k(totals, 2 * self.beams)
        parents, words = choices // num_ids, choices % num_ids
        earlier = tf.gather(beams.ids, parents, batch_dims=1)  # [B, 2K, max_length]
        ids = tf.where(tf.range(self.max_length) == length, words[:, :, None], earlier)
        return _Beams(ids, words, scores), parents

    def _updated(
        self, results: _Results, candidates: _Beams, finished: tf.Tensor, beams: _Beams, length: tf.Tensor
    ) -> _Results:
        finished &= ~results.done[:, None]
        num_finished = results.num_finished + tf.math.count_nonzero(finished, 1, dtype=tf.int32)
        divisor = tf.cast(length + 1, tf.float32) ** self.length_penalty
        stands_in = (num_finished == 0) & (beams.scores[:, 0] > -math.inf)  # [B]
        stays = (results.num_finished > 0) | ((num_finished == 0) & ~stands_in)  # [B]

        def entrants(of: _Beams, words: tf.Tensor, enters: tf.Tensor) -> Hypotheses:
            scores = tf.where(enters, of.scores / divisor, -math.inf)
            return Hypotheses(of.ids, tf.fill(tf.shape(scores), words), scores)

        groups = (
            results.best._replace(scores=tf.where(stays[:, None], results.best.scores, -math.inf)),
            entrants(candidates, length, finished),
            entrants(beams, length + 1, stands_in[:, None]),
        )
        pool = Hypotheses(*(tf.concat(parts, 1) for parts in zip(*groups, strict=True)))
        order = tf.math.top_k(pool.scores, self.beams).indices
        best = Hypotheses(*(tf.gather(values, order, batch_dims=1) for values in pool))
        unbeaten = best.scores[:, 0] >= beams.scores[:, 0] / divisor
        return _Results(best, num_finished, results.done | ((num_finished >= self.beams) & unbeaten))
