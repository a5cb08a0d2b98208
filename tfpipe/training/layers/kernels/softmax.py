"""The softmax over the vocabulary, in blocks, with a gradient of its own."""

from typing import Any

import tensorflow as tf

from tfpipe.training.layers.kernels.platform import is_plain_cpu

# A CPU multiplies blocks of this width far faster than the whole, and reuses their memory.
_CPU_COLUMNS = 5000


class Softmax:
    """The softmax over the vocabulary. It makes one [N, V] tensor, where autodiff makes five."""

    def __init__(self, features: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> None:
        self._inputs = features, kernel, bias
        features, kernel, bias = map(tf.stop_gradient, self._inputs)
        size = kernel.shape[1]
        self._starts = range(0, size, _CPU_COLUMNS if is_plain_cpu() else size)
        widths = [min(self._starts.step, size - start) for start in self._starts]
        self._kernels = tf.split(kernel, widths, 1)
        self._blocks, bests, peaks, log_sums = [], [], [], []  # Each block has a softmax of its own.
        for start, columns, biases in zip(self._starts, self._kernels, tf.split(bias, widths), strict=True):
            logits = tf.cast(tf.nn.bias_add(features @ columns, biases), tf.float32)
            best = tf.argmax(logits, 1)
            peak = tf.gather(logits, best, batch_dims=1)
            with tf.control_dependencies([peak]):  # So that it can overwrite the logits.
                block = tf.nn.softmax(logits)
            self._blocks.append(block)
            bests.append(start + best)
            peaks.append(peak)
            log_sums.append(peak - tf.math.log(tf.gather(block, best, batch_dims=1)))
        self.favourites = tf.gather(tf.stack(bests, 1), tf.argmax(tf.stack(peaks, 1), 1), batch_dims=1)
        self._log_sum = tf.reduce_logsumexp(log_sums, 0)  # [N]
        self._shares = [tf.exp(log_sum - self._log_sum)[:, None] for log_sum in log_sums]

    def probs_at(self, ids: tf.Tensor) -> tf.Tensor:
        total = tf.zeros_like(ids, tf.float32)
        for start, block, share in zip(self._starts, self._blocks, self._shares, strict=True):
            within = tf.clip_by_value(ids - start, 0, block.shape[1] - 1)
            total += tf.where(within == ids - start, share * tf.gather(block, within, batch_dims=1), 0.0)
        return total

    def logits_at(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        @tf.custom_gradient
        def both(features: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> Any:
            columns = tf.transpose(tf.gather(kernel, ids, axis=1))  # [N, H]
            logits = tf.reduce_sum(tf.cast(features, tf.float32) * tf.cast(columns, tf.float32), 1)
            logits += tf.cast(tf.gather(bias, ids), tf.float32)

            def gradient(of_logits: tf.Tensor, of_log_sum: tf.Tensor) -> tuple[tf.Tensor, ...]:
                own = tf.cast(of_logits, features.dtype)[:, None]  # [N, 1]
                of_features, of_kernel, of_bias = own * columns, [], []
                for block, share, part in zip(self._blocks, self._shares, self._kernels, strict=True):
                    probs, weight = (tf.cast(x, own.dtype) for x in (block, of_log_sum[:, None] * share))
                    of_features += weight * tf.matmul(probs, part, transpose_b=True)
                    of_kernel.append(tf.transpose(weight * features) @ probs)
                    of_bias.append(tf.transpose(weight) @ probs)
                cells = tf.stack(
                    tf.meshgrid(tf.range(kernel.shape[0], dtype=ids.dtype), ids), -1
                )  # [N, H, 2]
                return (
                    of_features,
                    _add_at(tf.concat(of_kernel, 1), cells, own * features),
                    _add_at(tf.concat(of_bias, 1)[0], ids[:, None], own[:, 0]),
                )

            return (logits, tf.identity(self._log_sum)), gradient

        return both(*self._inputs)


def _add_at(values: tf.Tensor, places: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    """In float32, since a GPU has no such kernel for 16 bits."""
    total = tf.tensor_scatter_nd_add(tf.cast(values, tf.float32), places, tf.cast(updates, tf.float32))
    return tf.cast(total, values.dtype)
