import tensorflow as tf

from tfpipe.text.tokenizers.tokenizer import Tokenizer, split_at_spaces


class Whitespace(Tokenizer):
    """For text that is already tokenised: splits on ASCII whitespace, and changes nothing."""

    name = "whitespace"
    gap = r"[ \t\n\v\f\r]"
    has_chunks = leaves_a_rest = True

    def split(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        return split_at_spaces(texts, needed)

    chunks = split
