"""ROUGE through the `rouge-score` library, with stemming, for text in any script."""

import functools
import unicodedata
from collections.abc import Sequence

import regex
from rouge_score import rouge_scorer, tokenizers

from tfpipe.core.progress import Progress
from tfpipe.text.scripts import SPACED_LETTER
from tfpipe.training.scores import Scores

NAMES = ("rouge1", "rouge2", "rougeL", "rougeLsum")

Sentences = Sequence[str]

_WORD = regex.compile(rf"(?:{SPACED_LETTER}|[\pM\pN])+|\pL\pM*")


class Tokenizer(tokenizers.Tokenizer):
    """The library's own on ASCII. That one drops all other letters, and so scores whole languages as 0."""

    def __init__(self) -> None:
        self._stem = functools.cache(tokenizers.DefaultTokenizer(use_stemmer=True).tokenize)

    def tokenize(self, text: str) -> list[str]:
        words = _WORD.findall(unicodedata.normalize("NFC", text.lower()))
        return [token for word in words for token in (self._stem(word) if word.isascii() else [word])]


def rouge(references: Sequence[Sequence[Sentences]], predictions: Sequence[Sentences]) -> Scores:
    """The F1 of each measure. Of a record's references, the best for each measure counts."""
    scorer = rouge_scorer.RougeScorer(NAMES, tokenizer=Tokenizer())
    rows = []
    with Progress("Scoring", len(references)) as progress:
        for alternatives, prediction in zip(references, predictions, strict=True):
            scores = scorer.score_multi(["\n".join(lines) for lines in alternatives], "\n".join(prediction))
            rows.append([100 * scores[name].fmeasure for name in NAMES])
            progress.update(len(rows))
    return Scores.of_records(NAMES, rows)
