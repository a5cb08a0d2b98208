"""Checking text in the graph, where invalid UTF-8 never raises."""

import numpy as np
import tensorflow as tf

_BLOCK_BYTES = 64
_HIGH_BITS = np.frombuffer(b"\x80" * 8, np.int64)


def all_utf8(texts: tf.Tensor) -> tf.Tensor:
    """[n] strings → whether all are valid.

    A regular expression tells, but costs a tenth of the whole pipeline. So it sees only the runs of blocks
    with a byte outside ASCII, and no character crosses the edge of such a run.
    """
    joined = tf.strings.reduce_join(texts, separator=" ")
    size = (tf.strings.length(joined) // _BLOCK_BYTES + 1) * _BLOCK_BYTES
    blocks = tf.reshape(tf.io.decode_raw(joined, tf.int64, fixed_length=size), [-1, _BLOCK_BYTES // 8])
    is_wide = tf.pad(tf.reduce_any(tf.bitwise.bitwise_and(blocks, _HIGH_BITS[0]) != 0, 1), [[1, 1]])
    edges = tf.reshape(tf.where(is_wide[1:] != is_wide[:-1]), [-1, 2]) * _BLOCK_BYTES  # [runs, 2]
    runs = tf.strings.substr(joined, edges[:, 0], edges[:, 1] - edges[:, 0])
    return tf.reduce_all(tf.strings.regex_full_match(runs, "(?s).*"))
