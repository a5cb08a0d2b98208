from collections.abc import Callable

import tensorflow as tf

from tfpipe.text.scripts import SPACED_LETTER
from tfpipe.text.tokenizers.tokenizer import GAP, Spelling, Tokenizer

_OTHER_GAPS = r"[^\PZ ]|[\x00-\x08\x0E-\x1F\x7F-\x9F\x{200B}\x{FEFF}]"  # All but ASCII whitespace.


class Words(Tokenizer):
    """For raw text: lowercases, and splits off punctuation.

    "Zoë won 3.5 kg, ok?" gives zoë won 3.5 kg , ok ?
    """

    name = "words"
    word = "|".join(
        [
            r"\d+(?:[.,:]\d+)+",  # 3.5  1,000  9:30
            rf"(?:{SPACED_LETTER}|[\pM\pN\x{{00AD}}\x{{200C}}\x{{200D}}])+",
            rf"[^{GAP}]\pM*",  # Any other character stands alone.
        ]
    )

    def __init__(self) -> None:
        self._text = self.text_library()

    def split(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        return self._split(texts, needed, self.normalise)

    def as_written(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        def composed(chunks: tf.Tensor) -> tf.Tensor:
            """A capital that is too new for RE2 would split a word that its small letter does not."""
            is_known = tf.strings.regex_full_match(chunks, r"[\pL\pM\pN\pP\pS\pZ\pC]*")
            return self._text.normalize_utf8(tf.where(is_known, chunks, lowercase(chunks)), "NFC")

        return self._split(texts, needed, composed)

    def _split(
        self, texts: tf.Tensor, needed: int | None, normalise: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.RaggedTensor:
        """The rules are slow, so they see each distinct chunk of text once, and plain ones not at all."""
        chunks = tf.strings.split(tf.strings.regex_replace(texts, _OTHER_GAPS, " "), maxsplit=needed or -1)
        values = chunks.values
        if needed:  # Each chunk holds a word or more, so the unsplit rest is not needed.
            ends = tf.boolean_mask(chunks.row_splits[1:], chunks.row_lengths() > needed)
            values = tf.tensor_scatter_nd_update(values, ends[:, None] - 1, tf.fill(tf.shape(ends), "0"))
        distinct, which = tf.unique(values)  # [d], [chunks]
        is_plain = tf.strings.regex_full_match(distinct, "[a-z0-9]+")
        ruled = tf.where(is_plain, "", distinct)
        words = self._text.regex_split(normalise(ruled), self.word, self.word)  # [d, (words)]

        counts = tf.gather(tf.where(is_plain, tf.ones([], tf.int64), words.row_lengths()), which)  # [chunks]
        starts = tf.where(
            is_plain, tf.range(tf.size(distinct, tf.int64)), words.row_starts() + tf.size(distinct, tf.int64)
        )
        starts = tf.gather(starts, which)
        # [chunks, (words)], in the plain chunks and then the words
        at = tf.ragged.range(starts, starts + counts)
        return tf.RaggedTensor.from_row_splits(
            tf.gather(tf.concat([distinct, words.values], 0), at.values),
            tf.gather(at.row_splits, chunks.row_splits),
            validate=False,
        )

    def is_blank(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.strings.regex_full_match(texts, f"[{GAP}]*")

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
