from pathlib import Path
from typing import Any

import tensorflow as tf

from tfpipe.core.errors import DataError
from tfpipe.text.tokenizers.tokenizer import SPACE_MARK, FromFile, split_at_space_marks, text_library


class SentencePiece(FromFile):
    """The pieces of a `.model` file. Characters that it does not know stay as they are, and can be copied."""

    name = "sentencepiece"

    def __init__(self, path: Path) -> None:
        self._text = text_library(self.name)
        super().__init__(path)
        try:
            self._eager = self._load()
            self._eager.tokenize(["a"])
        except (tf.errors.OpError, ValueError):
            raise DataError(path, "it is not a SentencePiece model", "Give the `.model` file.") from None

    def split(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        # A graph gets a copy of its own, and so can be exported or sent to another process.
        splitter = self._eager if tf.executing_eagerly() else self._load()
        pieces = splitter.tokenize(tf.strings.regex_replace(texts, r"[\s\v]+", " "))
        return pieces.with_values(tf.strings.regex_replace(pieces.values, " ", SPACE_MARK))

    def merge(self, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
        """A model with byte fallback spells rare characters as <0xC3> <0xAB>."""
        is_byte = tf.strings.regex_full_match(tokens.values, "<0x[0-9A-F]{2}>")
        names = tf.constant([f"<0x{byte:02X}>" for byte in range(256)])
        codes = tf.argmax(tf.cast(tokens.values[:, None] == names, tf.int8), 1)
        values = tf.where(is_byte, tf.gather([bytes([byte]) for byte in range(256)], codes), tokens.values)
        words = split_at_space_marks(tokens.with_values(values))
        return words.with_values(tf.strings.unicode_transcode(words.values, "UTF-8", "UTF-8", "ignore"))

    def _load(self) -> Any:
        return self._text.SentencepieceTokenizer(self.model, out_type=tf.string)
