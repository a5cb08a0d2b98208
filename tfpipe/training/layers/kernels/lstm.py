"""An LSTM over a whole sequence, for CPUs, on TensorFlow's fused operations.

Their own gradient adds to the weights' at every step, which is far slower than one product at the end.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfpipe.training.layers.kernels.platform import is_plain_cpu


def read(
    lstm: keras.layers.Bidirectional, inputs: tf.Tensor, live: tf.Tensor, first: Sequence[tf.Tensor]
) -> list[tf.Tensor]:
    if not is_plain_cpu() or lstm.compute_dtype != "float32":
        return list(lstm(inputs, initial_state=list(first) or None, mask=live))
    lengths = tf.math.count_nonzero(live, 1, dtype=tf.int32)
    last = tf.stack([lengths - 1, tf.range(tf.size(lengths))], 1)  # [B, 2]
    first = first or [tf.zeros([tf.size(lengths), lstm.forward_layer.units])] * 4

    def mirrored(sequences: tf.Tensor) -> tf.Tensor:
        return tf.reverse_sequence(sequences, lengths, seq_axis=0, batch_axis=1)

    inputs = tf.transpose(inputs, [1, 0, 2])  # [S, B, E]
    forward = _one_way(lstm.forward_layer.cell, inputs, first[:2])
    backward = _one_way(lstm.backward_layer.cell, mirrored(inputs), first[2:])
    states = tf.transpose(tf.concat([forward[0], mirrored(backward[0])], -1), [1, 0, 2])
    return [states, *(tf.gather_nd(sequences, last) for sequences in (*forward, *backward))]


def _one_way(
    cell: keras.layers.LSTMCell, inputs: tf.Tensor, first: Sequence[tf.Tensor]
) -> tuple[tf.Tensor, tf.Tensor]:
    """[S, B, E], and the first hidden and cell state → all hidden and cell states, each [S, B, H]."""

    def reordered(gates: tf.Tensor) -> tf.Tensor:
        input_gate, forget_gate, candidate, output_gate = tf.split(gates, 4, -1)
        return tf.concat([input_gate, candidate, forget_gate, output_gate], -1)

    weights = tf.concat([cell.kernel, cell.recurrent_kernel], 0)
    return _lstm(inputs, reordered(weights), reordered(cell.bias), *first)


@tf.custom_gradient
def _lstm(
    inputs: tf.Tensor, weights: tf.Tensor, bias: tf.Tensor, first_hidden: tf.Tensor, first_cell: tf.Tensor
) -> tuple[tuple[tf.Tensor, tf.Tensor], Any]:
    input_dim, units = inputs.shape[-1], bias.shape[0] // 4
    length, zeros = tf.shape(inputs)[0], tf.zeros([tf.shape(inputs)[1], units])
    fixed = {"w": weights, "b": bias, **dict.fromkeys(("wci", "wcf", "wco"), tf.zeros([units]))}
    run = tf.raw_ops.BlockLSTM(
        seq_len_max=tf.cast(length, tf.int64),
        x=inputs,
        cs_prev=first_cell,
        h_prev=first_hidden,
        forget_bias=0.0,
        cell_clip=0.0,
        **fixed,
    )

    def before(states: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        return tf.concat([first[None], states[:-1]], 0)

    def gradient(of_hidden: tf.Tensor, of_cell: tf.Tensor) -> tuple[tf.Tensor, ...]:
        recurrent = tf.transpose(weights[input_dim:])  # [4H, H]
        saved = {name: getattr(run, name) for name in ("i", "cs", "f", "o", "ci", "co")}
        saved |= {
            "cs_prev": before(run.cs, first_cell),
            "h_grad": tf.convert_to_tensor(of_hidden),
            "cs_grad": tf.convert_to_tensor(of_cell),
        }
        first_input = inputs[0]  # The operation checks its shape, and does not use it.

        def back(
            step: tf.Tensor, hidden: tf.Tensor, cell: tf.Tensor, gates: tf.TensorArray
        ) -> tuple[Any, ...]:
            now = {name: sequence[step] for name, sequence in saved.items()}
            now |= {"h_grad": now["h_grad"] + hidden, "cs_grad": now["cs_grad"] + cell}
            grads = tf.raw_ops.LSTMBlockCellGrad(
                x=first_input, h_prev=zeros, use_peephole=False, **now, **fixed
            )
            # The operation has no gradient of its own, which a persistent tape would ask for.
            of_gates, cell = tf.stop_gradient(grads.dicfo), tf.stop_gradient(grads.cs_prev_grad)
            hidden, cell = (tf.ensure_shape(state, zeros.shape) for state in (of_gates @ recurrent, cell))
            return step - 1, hidden, cell, gates.write(step, of_gates)

        start = length - 1, zeros, zeros, tf.TensorArray(tf.float32, length)
        _, *of_first, each_step = tf.while_loop(lambda step, *_: step >= 0, back, start)
        gates = tf.reshape(each_step.stack(), [-1, 4 * units])  # [S·B, 4H]
        seen = tf.reshape(tf.concat([inputs, before(run.h, first_hidden)], -1), [-1, input_dim + units])
        of_inputs = tf.reshape(tf.matmul(gates, weights[:input_dim], transpose_b=True), tf.shape(inputs))
        return of_inputs, tf.matmul(seen, gates, transpose_a=True), tf.reduce_sum(gates, 0), *of_first

    return (run.h, run.cs), gradient
