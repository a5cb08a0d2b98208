from collections.abc import Callable

import tensorflow as tf

from tfpipe.text.scripts import SPACED_LETTER
from tfpipe.text.tokenizers.tokenizer import (
    GAP,
    Spelling,
    Tokenizer,
    join_chunks,
    split_at_spaces,
    text_library,
)

_OTHER_GAPS = r"[^\PZ ]|[\x00-\x08\x0E-\x1F\x7F-\x9F\x{200B}\x{FEFF}]"  # All but ASCII whitespace.


class Words(Tokenizer):
    """For raw text: lowercases, and splits off punctuation.

    "Zoë won 3.5 kg, ok?" gives zoë won 3.5 kg , ok ?
    """

    name = "words"
    gap = f"[{GAP}]"
    has_slow_rules = has_chunks = leaves_a_rest = True
    word = "|".join(
        [
            r"\d+(?:[.,:]\d+)+",  # 3.5  1,000  9:30
            rf"(?:{SPACED_LETTER}|[\pM\pN\x{{00AD}}\x{{200C}}\x{{200D}}])+",
            rf"[^{GAP}]\pM*",  # Any other character stands alone.
        ]
    )

    def __init__(self) -> None:
        self._text = text_library(self.name)

    def split(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        return self._split(texts, self.normalise)

    def chunks(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        return split_at_spaces(tf.strings.regex_replace(texts, _OTHER_GAPS, " "), needed)

    def as_written(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        def composed(chunks: tf.Tensor) -> tf.Tensor:
            """A capital that is too new for RE2 would split a word that its small letter does not."""
            at = tf.where(~tf.strings.regex_full_match(chunks, r"[\pL\pM\pN\pP\pS\pZ\pC]*"))
            return self._text.normalize_utf8(
                tf.tensor_scatter_nd_update(chunks, at, lowercase(tf.gather_nd(chunks, at))), "NFC"
            )

        return self._split(texts, composed)

    def _split(self, texts: tf.Tensor, normalise: Callable[[tf.Tensor], tf.Tensor]) -> tf.RaggedTensor:
        """The rules are slow, so they see each distinct chunk once. `regex_split` would be slower still."""
        chunks = self.chunks(texts)
        distinct, which = tf.unique(chunks.values)  # [d], [chunks]
        words = split_at_spaces(tf.strings.regex_replace(normalise(distinct), self.word, r" \0 "))
        return join_chunks(chunks, tf.gather(words, which))

    def spell(self, texts: tf.Tensor) -> Spelling:
        written, starts, ends = self._text.regex_split_with_offsets(
            self._text.normalize_utf8(texts, "NFC"), rf"{self.word}|[{GAP}]+", self.word
        )
        touches = starts.values == tf.roll(ends.values, 1, 0)
        return Spelling(
            written, written.with_values(self.normalise(written.values)), written.with_values(touches)
        )

    def locate(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor, tf.RaggedTensor]:
        """Each text's tokens, and the bytes at which they start and end."""
        written, starts, ends = self._text.regex_split_with_offsets(
            texts, rf"{self.word}|[{GAP}]+", self.word
        )
        return written.with_values(self.normalise(written.values)), starts, ends

    def normalise(self, texts: tf.Tensor) -> tf.Tensor:
        return self._text.normalize_utf8(lowercase(texts), "NFC")


def lowercase(texts: tf.Tensor) -> tf.Tensor:
    texts = tf.strings.regex_replace(texts, r"\x00", " ")  # `lower` would cut the text at a NUL.
    return tf.strings.lower(texts, encoding="utf-8")
