"""ROUGE through the `rouge-score` library, with stemming, for text in any script."""

import functools
import unicodedata
from collections.abc import Sequence

import regex
from rouge_score import rouge_scorer, tokenizers

from tfpipe.progress import Progress
from tfpipe.text.scripts import SPACED_LETTER

NAMES = ("rouge1", "rouge2", "rougeL", "rougeLsum")

Sentences = Sequence[str]

_WORD = regex.compile(rf"(?:{SPACED_LETTER}|[\pM\pN])+|\pL\pM*")


class _Tokenizer(tokenizers.Tokenizer):
    """The library's own on ASCII. That one drops all other letters, and so scores whole languages as 0."""

    def __init__(self) -> None:
        self._stem = functools.cache(tokenizers.DefaultTokenizer(use_stemmer=True).tokenize)

    def tokenize(self, text: str) -> list[str]:
        words = _WORD.findall(unicodedata.normalize("NFC", text.lower()))
        return [token for word in words for token in (self._stem(word) if word.isascii() else [word])]


def rouge(references: Sequence[Sequence[Sentences]], predictions: Sequence[Sentences]) -> dict[str, float]:
    """The mean F1 of each measure, from 0 to 100. Of a record's references, the best for each counts."""
    scorer = rouge_scorer.RougeScorer(NAMES, tokenizer=_Tokenizer())
    totals = dict.fromkeys(NAMES, 0.0)
    with Progress("Scoring", len(references)) as progress:
        for done, (alternatives, prediction) in enumerate(zip(references, predictions, strict=True), 1):
            targets = ["\n".join(reference) for reference in alternatives]
            for name, score in scorer.score_multi(targets, "\n".join(prediction)).items():
                totals[name] += score.fmeasure
            progress.update(done)
    return {name: 100 * total / len(references) for name, total in totals.items()}
