"""Tokenizers, as graph operations on a vector of texts.

Stored vocabularies and models depend on these rules, so a change of rule needs a new name.
"""

from typing import Protocol

import tensorflow as tf

from tfpipe.errors import ConfigError, check_choice
from tfpipe.text.sentences import SENTENCE_MARK

# A letter of a script that puts spaces between words. RE2 cannot subtract classes, hence the double negative.
SPACED_LETTER = r"[^\P{L}\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


class Tokenizer(Protocol):
    def split(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        """[n] texts → [n, (words)]. What follows the first `needed` words of a row may be left unsplit."""

    def is_blank(self, texts: tf.Tensor) -> tf.Tensor:
        """[n] texts → [n] bool: whether `split` would find no word, at a fraction of its cost."""


class Whitespace:
    """For text that is already tokenised: splits on ASCII whitespace, and changes nothing."""

    def split(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        return tf.strings.split(texts, maxsplit=needed or -1)

    def is_blank(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.strings.regex_full_match(texts, r"[ \t\n\v\f\r]*")


class Words:
    """For raw text: lowercases, and splits off punctuation.

    "Zoë won 3.5 kg, ok?" gives zoë won 3.5 kg , ok ?
    """

    _GAP = r"\pZ\p{Cc}\x{200B}\x{FEFF}"
    _TOKEN = "|".join(
        [
            r"\d+(?:[.,:]\d+)+",  # 3.5  1,000  9:30
            rf"(?:{SPACED_LETTER}|[\pM\pN\x{{00AD}}\x{{200C}}\x{{200D}}])+",
            rf"[^{_GAP}]\pM*",  # Any other character stands alone.
        ]
    )

    def __init__(self) -> None:
        try:
            import tensorflow_text
        except ImportError:
            raise ConfigError(
                "The 'words' tokenizer needs tensorflow-text, which has no Windows build.\n"
                "Run `pip install tensorflow-text` (on Windows, in WSL), or use the 'whitespace' tokenizer."
            ) from None
        self._text = tensorflow_text

    def split(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        texts = tf.strings.regex_replace(texts, r"\x00", " ")  # `lower` would cut the text at a NUL.
        texts = self._text.normalize_utf8(tf.strings.lower(texts, encoding="utf-8"), "NFC")
        return self._text.regex_split(texts, rf"{self._TOKEN}|[{self._GAP}]+", self._TOKEN)

    def is_blank(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.strings.regex_full_match(texts, f"[{self._GAP}]*")


_TOKENIZERS: dict[str, type[Tokenizer]] = {"whitespace": Whitespace, "words": Words}


def get_tokenizer(name: str) -> Tokenizer:
    check_choice("tokenizer", name, _TOKENIZERS)
    return _TOKENIZERS[name]()


def without_marks(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, SENTENCE_MARK, " ")
