import tensorflow as tf

from tfpipe.text.tokenizers.tokenizer import GAP, SPACE_MARK, Tokenizer, split_at_space_marks, text_library


class Chars(Tokenizer):
    """A token for each character, in its own case. "Oh, hi" gives O h , ▁ h i"""

    name = "chars"
    gap = f"[{GAP}]"

    def __init__(self) -> None:
        self._text = text_library(self.name)

    def split(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        texts = tf.strings.regex_replace(self._text.normalize_utf8(texts, "NFC"), f"^[{GAP}]+|[{GAP}]+$", "")
        texts = tf.strings.regex_replace(texts, f"[{GAP}]+", SPACE_MARK)
        if needed:
            texts = tf.strings.substr(texts, 0, needed, unit="UTF8_CHAR")
        return tf.strings.unicode_split(texts, "UTF-8")

    def merge(self, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
        return split_at_space_marks(tokens)
