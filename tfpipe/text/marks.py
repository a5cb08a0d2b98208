"""The `<s>` and `</s>`, or `<t>` and `</t>`, around the sentences of tokenised abstracts."""

import tensorflow as tf

from tfpipe.text.sentences import SENTENCE_MARK


def without_marks(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, SENTENCE_MARK, " ")
