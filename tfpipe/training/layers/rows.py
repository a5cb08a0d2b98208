"""Operations within each row of a batch."""

from keras import ops

from tfpipe.training.layers.backend import Tensor, has_tensorflow_kernel


@has_tensorflow_kernel
def gather_in_rows(values: Tensor, indices: Tensor) -> Tensor:
    """[B, S, ...] and [B, K] → [B, K, ...]"""
    return ops.take_along_axis(values, indices[(..., *[None] * (len(values.shape) - 2))], 1)


def add_in_rows(values: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Adds [B, K] `updates` to [B, S] `values`, at [B, K] `indices`, which may repeat."""
    rows = ops.arange(ops.shape(indices)[0], dtype=indices.dtype)[:, None] + ops.zeros_like(indices)
    places = ops.reshape(ops.stack([rows, indices], -1), (-1, 2))
    return ops.scatter_update(values, places, ops.reshape(updates, (-1,)), reduction="add")


def sum_by_word(values: Tensor, words: Tensor) -> Tensor:
    """[B, S] → [B, S]: at each place, the sum over all that have its number from `number_words`."""
    return gather_in_rows(add_in_rows(ops.zeros_like(values), words, values), words)


def number_words(ids: Tensor) -> tuple[Tensor, Tensor]:
    """[B, S] ids → a number below S for each distinct id of a row, and whether a place is its first."""
    order = ops.cast(ops.argsort(ids, 1), ids.dtype)  # It is stable: of equal ids the first stays first.
    in_order = gather_in_rows(ids, order)
    is_new = in_order != ops.pad(in_order, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
    numbers = ops.cumsum(ops.cast(is_new, ids.dtype), 1) - 1
    places = ops.argsort(order, 1)
    return gather_in_rows(numbers, places), gather_in_rows(is_new, places)


def sequence_mask(lengths: Tensor, width: Tensor) -> Tensor:
    """[...] → [..., width] bool"""
    return ops.arange(width, dtype=lengths.dtype) < lengths[..., None]


def at_least_one_column(values: Tensor) -> Tensor:
    """[B, S], with a column of zeros if S is 0."""
    missing = 1 // (ops.shape(values)[1] + 1)  # Unlike `maximum`, this keeps a Python number one.
    return ops.pad(values, [[0, 0], [0, missing]])
