"""How a token was written: what lowercasing and `[UNK]` would otherwise hide from a model."""

import tensorflow as tf

from tfpipe.text.tokenizers.tokenizer import SPACE_MARK

# A token has the last that it matches. Stored models depend on these.
SHAPES = (
    r".*",  # word
    r"\PL*",  # ?
    r".*\p{Lu}.*",  # iPhone
    r"\p{Lu}[\p{Ll}\pM]*",  # Zoë
    r"(\p{Lu}\pM*){2,}",  # NASA
    r".*\pN.*",  # 3.5  B52
    r"\pN{1,2}",  # 42
    r"\pN{3,}",  # 2001
)


def shapes(written: tf.Tensor) -> tf.Tensor:
    """[n] tokens → the number of each one's shape."""
    distinct, which = tf.unique(written)
    numbers = tf.zeros_like(distinct, tf.int32)
    for number, pattern in enumerate(SHAPES[1:], 1):
        numbers = tf.where(tf.strings.regex_full_match(distinct, f"{SPACE_MARK}?{pattern}"), number, numbers)
    return tf.gather(numbers, which)
