"""Batches that hold as many rows as a budget of tokens allows."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.data.seeds import key, permute
from tfpipe.data.task import Tensors
from tfpipe.loader.layout import Layout
from tfpipe.loader.order import Encoded, Window, batches_in_a_window
from tfpipe.loader.padding import padded_lengths
from tfpipe.loader.plans.windows import FIELD, WindowBatcher, descending, shuffled_rows, take_rows
from tfpipe.loader.settings import check_budget

Lengths = npt.NDArray[np.int64]  # [records, axes]

_KEPT_BITS = 4  # Rounding a length up to these costs 4% of the budget on average.
_ROUNDED_LENGTHS = np.unique(np.arange(2**_KEPT_BITS + 1, dtype=np.int64)[:, None] << np.arange(17))


class TokenBudgetOrder:
    """Ranks a source's records by length and cuts them once, so that every epoch has as many batches.

    Each epoch then permutes the batches, and the records whose lengths round to the same.
    """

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


class BudgetBatcher(WindowBatcher):
    """Ranks and cuts each window of a stream by itself, since no more lengths are known."""

    follows_order = False

    def __init__(self, layout: Layout, max_tokens: int, boundaries: Sequence[int] | None) -> None:
        super().__init__(layout, None)
        first, *others = (axis.limit or 0 for axis in layout.sorted_axes)
        check_budget(max_tokens, max(boundaries or [first]) + sum(others))
        self._max_tokens, self._boundaries = max_tokens, boundaries

    def arrange(self, window: Window, tensors: Tensors) -> Encoded:
        with tf.name_scope("sort"):
            lengths = padded_lengths(lengths_of(tensors, self._layout), self._layout, self._boundaries)
            if window.lanes is None:
                return self._encoded(tensors, self._edges(lengths)[1:])
            rows = shuffled_rows(window)
            first, last = (tf.minimum(tf.gather(lengths[:, axis], rows), FIELD - 1) for axis in (0, -1))
            classes = tf.searchsorted(_ROUNDED_LENGTHS, first, out_type=tf.int64)
            rows = tf.gather(rows, descending(classes, last))
            batches = tf.RaggedTensor.from_row_splits(
                rows, self._edges(tf.gather(lengths, rows)), validate=False
            )
            numbers = tf.range(batches.nrows(tf.int64))
            batches = tf.gather(batches, descending(numbers * 0, key(window.key, -1 - numbers) % FIELD**2))
            return self._encoded(take_rows(tensors, batches.values), batches.row_splits[1:])

    def _edges(self, lengths: tf.Tensor) -> tf.Tensor:
        """`_batch_edges`, in the graph."""

        def add_batch(edges: tf.Tensor) -> list[tf.Tensor]:
            start = edges[-1]
            most = self._max_tokens // tf.maximum(tf.cast(tf.reduce_sum(lengths[start]), tf.int32), 1)
            widths = tf.reduce_sum(_running_max(lengths[start : start + most]), 1)  # [most]
            fits = widths * tf.range(1, tf.size(widths, tf.int64) + 1) <= self._max_tokens
            return [
                tf.concat([edges, [start + tf.maximum(tf.math.count_nonzero(fits, dtype=tf.int32), 1)]], 0)
            ]

        return tf.while_loop(
            lambda edges: edges[-1] < tf.shape(lengths)[0],
            add_batch,
            [tf.zeros([1], tf.int32)],
            [tf.TensorShape([None])],
        )[0]


def lengths_of(tensors: Tensors, layout: Layout) -> tf.Tensor:
    """[n, sorted axes] int64."""
    return tf.cast(tf.stack([tensors[axis.lengths] for axis in layout.sorted_axes], 1), tf.int64)


def _running_max(values: tf.Tensor) -> tf.Tensor:
    """Of whole numbers, along axis 0. TensorFlow has none, but at this scale a log-sum-exp rounds to it."""
    return tf.cast(tf.round(tf.math.cumulative_logsumexp(tf.cast(values, tf.float64) * 64) / 64), tf.int64)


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
