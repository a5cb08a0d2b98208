"""Random keys and permutations in integer arithmetic: the same in any process and TensorFlow version."""

import tensorflow as tf

_POWERS = [2**power for power in range(1, 62)]
_MULTIPLIERS = (-0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15)  # SplitMix64's, as signed numbers.
_MIXES = 6


def key(*path: tf.Tensor | int) -> tf.Tensor:
    """62 random bits for each combination of the int64 arguments, which broadcast."""
    bits, shift, mask, *multipliers = tf.unstack(tf.constant([1, 31, 2**62 - 1, *_MULTIPLIERS], tf.int64))
    for step in path:
        bits += step
        for multiplier in multipliers:
            bits = _fold(bits * multiplier, shift, mask)
    return bits


def permute(numbers: tf.Tensor, sizes: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Where each of [n] numbers goes in the permutation of range(size) that its key chooses.

    It needs no table, so any place in any epoch costs the same. Scrambling permutes the numbers below a power
    of two, which are more than half; turning the range round puts the rest among them.
    """
    bits = tf.searchsorted(tf.constant(_POWERS, tf.int64), sizes, side="right", out_type=tf.int64)
    mask, shift = tf.bitwise.left_shift(tf.ones_like(bits), bits) - 1, bits // 2 + 1
    for mix, mix_keys in enumerate(tf.unstack(key(keys[None], tf.range(_MIXES, dtype=tf.int64)[:, None]))):
        numbers = sizes - 1 - numbers if mix % 2 else (numbers + mix_keys) % sizes
        scrambled = _fold((numbers + mix_keys // 2**31) * (2 * mix_keys + 1), shift, mask)
        numbers = tf.where(numbers <= mask, scrambled, numbers)
    return numbers


def shuffled(count: tf.Tensor, own_key: tf.Tensor) -> tf.Tensor:
    """All of range(count), in the order that the key chooses."""
    keys = key(own_key, tf.range(count))
    return tf.cast(tf.math.top_k(keys, tf.size(keys)).indices, tf.int64)


def _fold(values: tf.Tensor, shift: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Brings high bits down, where multiplying only carries low ones up."""
    values = tf.bitwise.bitwise_and(values, mask)
    return tf.bitwise.bitwise_xor(values, tf.bitwise.right_shift(values, shift))
