"""`read` on JAX. Keras runs a loop for each direction, and projects one input in each step."""

from collections.abc import Sequence

import keras
from keras import ops

from tfpipe.training.layers.backend import Tensor, steps_at_once


def read(
    lstm: keras.layers.Bidirectional, inputs: Tensor, live: Tensor, first: Sequence[Tensor]
) -> list[Tensor]:
    """One loop for both directions, which are the axis of size 2."""
    cells, dtype = (lstm.forward_layer.cell, lstm.backward_layer.cell), lstm.compute_dtype
    kernel, recurrent, bias = (
        ops.stack([ops.cast(getattr(cell, name), dtype) for cell in cells])
        for name in ("kernel", "recurrent_kernel", "bias")
    )

    def both_ways(values: Tensor) -> Tensor:
        """[B, S, D] → [S, 2, B, D]"""
        return ops.transpose(ops.stack([values, values[:, ::-1]]), (2, 0, 1, 3))

    def advance(state: tuple[Tensor, Tensor], word: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        projected, is_live = word
        admit, keep, candidate, show = ops.split(projected + state[0] @ recurrent, 4, -1)
        cell = ops.sigmoid(keep) * state[1] + ops.sigmoid(admit) * ops.tanh(candidate)
        hidden = ops.sigmoid(show) * ops.tanh(cell)
        return (ops.where(is_live, hidden, state[0]), ops.where(is_live, cell, state[1])), hidden * is_live

    first = first or [ops.zeros((inputs.shape[0], cells[0].units), dtype)] * 4
    projected = ops.einsum("sdbe,deg->sdbg", both_ways(ops.cast(inputs, dtype)), kernel) + bias[:, None]
    start, words = (ops.stack(first[::2]), ops.stack(first[1::2])), (projected, both_ways(live[..., None]))
    (hidden, cell), states = ops.scan(advance, start, words, unroll=steps_at_once())
    states = ops.transpose(ops.concatenate([states[:, 0], states[::-1, 1]], -1), (1, 0, 2))
    return [states, hidden[0], cell[0], hidden[1], cell[1]]
