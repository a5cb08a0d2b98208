import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from tfpipe.core.errors import DataError
from tfpipe.files.encodings import guessed_encoding
from tfpipe.text.tokenizers.tokenizer import GAP, FromFile, Spelling, join_chunks, text_library
from tfpipe.text.tokenizers.words import Words, lowercase

OWN_SPELLING = "wordpiece-accents"

_UNKNOWN = "[UNK]"
_ALONE = r"\pP!-/:-@\[-`{-~\p{Han}"


class _Rule(NamedTuple):
    """What is done to text, so that it is spelled as the pieces are."""

    lowercases: bool
    strips_accents: bool
    form: str = "NFC"

    @classmethod
    def of(cls, pieces: Sequence[str]) -> "_Rule":
        words = "".join(piece for piece in pieces if not re.fullmatch(r"\[.+\]|<.+>", piece))
        lowercases, decomposed = words.lower() == words, unicodedata.normalize("NFD", words)
        if lowercases and decomposed == words and "Mn" not in map(unicodedata.category, set(words)):
            return cls(True, True)
        is_decomposed = decomposed == words and not all(
            unicodedata.is_normalized("NFC", each) for each in pieces
        )
        return cls(lowercases, False, "NFD" if is_decomposed else "NFC")

    @classmethod
    def of_bert(cls, pieces: Sequence[str]) -> "_Rule":
        """English BERT's two: with no capital from A to Z, text loses its case and its accents."""
        is_uncased = not any(re.fullmatch(r"[^\[<]*[A-Z].*", piece) for piece in pieces)
        return cls(is_uncased, is_uncased)


class _BertWords(Words):
    word = rf"[{_ALONE}]|[^{_ALONE}{GAP}]+"

    def __init__(self, rule: _Rule) -> None:
        super().__init__()
        self._rule = rule

    def normalise(self, texts: tf.Tensor) -> tf.Tensor:
        texts = lowercase(texts) if self._rule.lowercases else texts
        if self._rule.strips_accents:
            return tf.strings.regex_replace(self._text.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
        return self._text.normalize_utf8(texts, self._rule.form)


class WordPiece(FromFile):
    """BERT's pieces, from its `vocab.txt`. A word that they cannot spell stays whole, so it can be copied.

    If no piece has a capital, text loses its case. If none has an accent or a vowel sign either, it loses
    those too, as in BERT's uncased models. Where that differs from `BertWordPiece`, so does its `name`.
    """

    name = "wordpiece"
    has_slow_rules = has_chunks = True  # A chunk that is only an accent may hold no token.

    _rule = _Rule.of

    def __init__(self, path: Path) -> None:
        text = text_library(self.name)
        super().__init__(path)
        lines = re.split(
            "[\r\n]", self.model.decode(guessed_encoding(self.model), "replace").removeprefix("\ufeff")
        )
        pieces = list(dict.fromkeys([_UNKNOWN, *filter(None, (line.strip(" \t") for line in lines))]))
        if not any(piece.startswith("##") for piece in pieces) or re.search("[ \t\0]", "".join(pieces)):
            raise DataError(path, "it is not a WordPiece vocabulary", "Give one piece a line, some with ##.")
        self._words = _BertWords(rule := self._rule(pieces))
        if rule != _Rule.of_bert(pieces):
            self.name = OWN_SPELLING  # type: ignore[misc]
        self._pieces = pieces
        self._splitter = text.FastWordpieceTokenizer(
            pieces, unknown_token=_UNKNOWN, no_pretokenization=True, token_out_type=tf.int32
        )

    def split(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        words = self._words.split(texts)  # [n, (words)]
        ids = self._splitter.tokenize(words.values)  # [words, (pieces)]
        whole = tf.gather(words.values, ids.value_rowids())
        pieces = tf.where(ids.values == 0, whole, tf.gather(self._pieces, ids.values))
        return join_chunks(words, ids.with_values(pieces))

    def chunks(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        return self._words.chunks(texts)

    def as_written(self, texts: tf.Tensor, needed: int | None = None) -> tf.RaggedTensor:
        """Each piece stands for its whole word."""
        words = self._words.as_written(texts)  # [n, (words)]
        pieces = self.split(words.values)  # [words, (pieces)]
        return join_chunks(words, pieces.with_values(tf.gather(words.values, pieces.value_rowids())))

    def merge(self, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
        joined = tf.strings.reduce_join(tokens, 1, separator=" ")
        return tf.strings.split(tf.strings.regex_replace(joined, "(^| )##", ""))

    def spell(self, texts: tf.Tensor) -> Spelling:
        return self._words.spell(texts)


class BertWordPiece(WordPiece):
    """What a folder that says "wordpiece" was made with."""

    _rule = _Rule.of_bert
