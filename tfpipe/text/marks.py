"""The `<s>` and `</s>`, or their like, around the sentences of tokenised summaries."""

import re

import tensorflow as tf

from tfpipe.text.sentences import SENTENCE_MARK, SPACES

_MARKED = f"(?s)[{SPACES}]*<[stS]>.*</[stS]>.*"


def without_marks(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, SENTENCE_MARK, " ")


def as_prose(text: str) -> str:
    """Joins the sentences of a text that starts with a mark. In any other, such a tag is text."""
    if not re.fullmatch(_MARKED, text):
        return text
    return " ".join(filter(None, (part.strip(SPACES) for part in re.split(SENTENCE_MARK, text))))


def as_prose_in_graph(texts: tf.Tensor) -> tf.Tensor:
    joined = tf.strings.regex_replace(texts, f"(?:[{SPACES}]*{SENTENCE_MARK})+[{SPACES}]*", " ")
    return tf.where(tf.strings.regex_full_match(texts, _MARKED), tf.strings.strip(joined), texts)
