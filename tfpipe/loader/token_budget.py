"""Batches that hold as many rows as a budget of tokens allows.

All records are ranked by length and cut into batches once, so that every epoch has as many. Each epoch then
permutes the batches, and the records whose lengths round to the same.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.chance import key, permute
from tfpipe.errors import ConfigError
from tfpipe.loader.order import Window, batches_in_a_window

Lengths = npt.NDArray[np.int64]  # [records, axes]

_KEPT_BITS = 4  # Rounding a length up to these costs 4% of the budget on average.


class TokenBudgetOrder:
    def __init__(self, lengths: Lengths, max_tokens: int, seed: int | None) -> None:
        check_budget(max_tokens, int(lengths.sum(1).max()))
        ranked, class_starts = np.arange(len(lengths)), np.zeros(1, np.int64)
        if seed is not None:
            lengths = _rounded(lengths, max_tokens)
            ranked = np.lexsort(lengths.T[::-1])
            lengths = lengths[ranked]
            class_starts = np.flatnonzero(np.diff(lengths, axis=0, prepend=-1).any(1))
        edges = _batch_edges(lengths, max_tokens)
        self.steps = len(edges) - 1
        self.window_batches = batches_in_a_window(len(lengths) // self.steps)
        self.num_windows = -(-self.steps // self.window_batches)
        self._seed = seed
        self._ranked, self._edges, self._class_edges = (
            tf.constant(values, tf.int64) for values in (ranked, edges, [*class_starts, len(lengths)])
        )

    def window(self, epoch: tf.Tensor, number: tf.Tensor) -> Window:
        first = number * self.window_batches
        batches = tf.range(first, tf.minimum(first + self.window_batches, self.steps))
        if self._seed is not None:
            batches = permute(batches, tf.zeros_like(batches) + self.steps, key(self._seed, epoch[None]))
        ranks = tf.ragged.range(tf.gather(self._edges, batches), tf.gather(self._edges, batches + 1))
        places = ranks.values  # [n]
        if self._seed is not None:
            classes = tf.searchsorted(self._class_edges[1:], places, side="right", out_type=tf.int64)
            starts, ends = tf.gather(self._class_edges, classes), tf.gather(self._class_edges, classes + 1)
            places = starts + permute(places - starts, ends - starts, key(self._seed, epoch, classes))
        passes = None if self._seed is None else tf.fill(tf.shape(places), key(self._seed, epoch))
        return Window(tf.gather(self._ranked, places), tf.cast(ranks.row_splits[1:], tf.int32), passes=passes)


def check_budget(max_tokens: int, longest_row: int) -> None:
    if longest_row > max_tokens:
        raise ConfigError(
            f"max_tokens is {max_tokens:,}, but one row's source and target can take {longest_row:,}.\n"
            "Raise it, or lower the task's limits."
        )


def _rounded(lengths: Lengths, max_tokens: int) -> Lengths:
    steps = 2 ** np.maximum(np.frexp(lengths)[1] - _KEPT_BITS, 0)
    rounded = np.minimum(-(-lengths // steps) * steps, lengths.max(0))
    return np.where(rounded.sum(1, keepdims=True) <= max_tokens, rounded, lengths)


def _batch_edges(lengths: Lengths, max_tokens: int) -> Sequence[int]:
    """Each batch takes rows for as long as they fit, padding included."""
    edges = [0]
    while (start := edges[-1]) < len(lengths):
        widths = np.maximum.accumulate(lengths[start : start + max_tokens // lengths[start].sum()]).sum(1)
        edges.append(start + int(np.sum(widths * np.arange(1, len(widths) + 1) <= max_tokens)))
    return edges
