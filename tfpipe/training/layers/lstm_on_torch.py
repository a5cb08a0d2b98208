"""`read` on PyTorch's own LSTM, which is cuDNN's or oneDNN's. Given a mask, Keras loops in Python.

Packed sequences would be simpler, but on a CPU their gradient is as slow as that loop.
"""

import warnings
from collections.abc import Sequence

import keras
import torch
from keras import ops

from tfpipe.training.layers.backend import Tensor

_SATURATED = 1e4  # A gate's logit that outweighs all else.

# The weights are Keras's, so cuDNN has to copy them.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous", module=__name__)


def read(
    lstm: keras.layers.Bidirectional, inputs: Tensor, live: Tensor, first: Sequence[Tensor]
) -> list[Tensor]:
    """In float32 whatever the precision, since not every device has a kernel for 16 bits."""
    inputs, live = ops.convert_to_tensor(inputs, "float32"), ops.convert_to_tensor(live)
    rows, places = (torch.arange(size, device=live.device) for size in live.shape)
    last = live.sum(1) - 1
    mirror = rows[:, None], torch.where(live, last[:, None] - places, places)  # Padding stays at the end.
    inputs = torch.cat([inputs, ~live[..., None]], -1)
    first = first or [inputs.new_zeros(len(rows), lstm.forward_layer.units)] * 4
    forward, forward_cell = _one_way(lstm.forward_layer.cell, inputs, first[:2])
    backward, backward_cell = _one_way(lstm.backward_layer.cell, inputs[mirror], first[2:])
    states = torch.cat([forward, backward[mirror]], -1) * live[..., None]
    outputs = states, forward[rows, last], forward_cell, backward[rows, last], backward_cell
    return [ops.cast(output, lstm.compute_dtype) for output in outputs]


def _one_way(cell: keras.layers.LSTMCell, inputs: Tensor, first: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """[B, S, E + 1] → all hidden states, and the last cell state.

    The last feature marks padding. It shuts the input gate and opens the forget gate, which holds the cell.
    """
    kernel, recurrent, bias = (
        ops.convert_to_tensor(weight, "float32") for weight in (cell.kernel, cell.recurrent_kernel, cell.bias)
    )
    hold = bias.new_tensor([-_SATURATED, _SATURATED, 0, 0]).repeat_interleave(cell.units)
    weights = torch.cat([kernel, hold[None]]).T, recurrent.T, bias, torch.zeros_like(bias)
    states, _, last_cell = torch.lstm(
        inputs,
        [state[None].float().contiguous() for state in first],
        [weight.contiguous() for weight in weights],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=True,
    )
    return states, last_cell[0]
