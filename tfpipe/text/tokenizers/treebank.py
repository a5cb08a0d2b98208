"""The Penn Treebank's conventions, in which the classic corpora were tokenised."""

import re
from collections.abc import Sequence

import tensorflow as tf

from tfpipe.text.tokenizers.tokenizer import GAP, Spelling
from tfpipe.text.tokenizers.whitespace import Whitespace
from tfpipe.text.tokenizers.words import lowercase

_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_TITLES = "mr mrs ms dr prof st jr sr gen gov sen rep lt col sgt capt rev inc corp co ltd vs etc"
_MONTHS = "jan feb aug sept oct nov dec"
# Enough of CNN/Daily Mail's vocabulary to show its conventions.
CNN_DAILY_MAIL = [
    "``",
    "n't",
    "#",
    *_BRACKETS.values(),
    *(f"{word}." for word in f"{_TITLES} {_MONTHS}".split()),
]

_OPENS = r"(^|[ (\[{])"
_MARKS = [
    (f"[{GAP}]+", " "),
    ("\u2019", "'"),
    (rf'{_OPENS}"|\x{{201C}}', r"\1 `` "),
    (r'["\x{201D}]', " '' "),
    (rf"{_OPENS}'(\pL)|\x{{2018}}", r"\1 ` \2"),
    (r"\.\.\.+|\x{2026}", " ... "),
    (r"--+|[\x{2013}\x{2014}]", " -- "),
    (r"[;()\[\]{}%\p{Sc}]|[?!]+", r" \0 "),
    (r"([,:])([^\d/]|$)", r" \1 \2"),
    (r"([^\d ])([,:])(\d)", r"\1 \2 \3"),
    (r"([^' ])'([ .]|$)", r"\1 ' \2"),
]
_CLITICS = [(r"(?i)([\pL\pN.])(n't|'s|'re|'ve|'ll|'d|'m)\b", r"\1 \2"), (r"(?i)\b(can)(not)\b", r"\1 \2")]
_PERIOD = (r"([^. ])\.( |$)", r"\1 \x00.\2")

_SPACED_MARK = r" [,.?!](\s|$)"
_ATTACHED_MARK = r"""\pL[,;?!"\x{201D})]|\pL\pL\.(\s+\p{Lu}|\s*$)|["\x{201C}(]\pL"""


class Treebank(Whitespace):
    """Tokenises raw text as a vocabulary's corpus was: its words show which conventions that followed."""

    def __init__(self, words: Sequence[str]) -> None:
        ranks = {word: rank for rank, word in enumerate(words)}
        self._lowercase = sum(re.search("[A-Z]", word) is not None for word in words) <= len(words) // 100
        self._names = {
            mark: name
            for mark, usual in (*_BRACKETS.items(), ("£", "#"))
            for name in (usual, usual.upper())
            if ranks.get(name, len(words)) < ranks.get(mark, len(words))
        }
        if "``" not in ranks:
            self._names |= {"``": '"', "''": '"', "`": "'"}
        abbreviations = [
            word[:-1]
            for word, rank in ranks.items()
            if re.fullmatch(r"[A-Za-z]{2,}\.", word)
            and (rank < ranks.get(word[:-1], len(words)) or word[:-1].lower() in _TITLES.split())
        ]
        # RE2 cannot look behind, so every final period is split off with a NUL, and some are put back.
        keeps_period = "|".join(
            [r"(?:\pL+\.)+\pL", r"\p{Lu}", *(f"(?i:{word})" for word in abbreviations[:500])]
        )
        self._rules = [
            *_MARKS,
            *(_CLITICS if "n't" in ranks or "'s" in ranks else []),
            _PERIOD,
            (rf"\b({keeps_period}) \x00", r"\1"),
            (r"\x00", ""),
        ]

    def spell(self, texts: tf.Tensor) -> Spelling:
        """Text that is already tokenised keeps its tokens."""
        spaced = texts
        for pattern, rewrite in self._rules:
            spaced = tf.strings.regex_replace(spaced, pattern, rewrite.replace(r"\x00", "\0"))
        is_tokenised = _count(texts, _SPACED_MARK) > _count(texts, _ATTACHED_MARK)  # [n]
        written = self.split(tf.where(is_tokenised, texts, spaced))
        words = written.values
        if self._lowercase:  # The classic corpora were lowercased in ASCII only.
            words = tf.where(
                tf.gather(is_tokenised, written.value_rowids()), tf.strings.lower(words), lowercase(words)
            )
        for mark, name in self._names.items():
            words = tf.where(words == mark, name, words)
        return Spelling(written, written.with_values(words), None)

    def conform(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.strings.reduce_join(self.spell(texts).normalised, 1, separator=" ")


def with_plain_marks(texts: tf.Tensor) -> tf.Tensor:
    for mark, name in (*_BRACKETS.items(), ('"', "``|''"), ("'", "`")):
        texts = tf.strings.regex_replace(texts, f"(?i){name}", mark)
    return texts


def _count(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.length(tf.strings.regex_replace(texts, pattern, r"\0_")) - tf.strings.length(texts)
