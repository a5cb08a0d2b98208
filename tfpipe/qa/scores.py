"""Scores of chosen candidates, and of spans."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from tfpipe.training.scores import Scores

_ARTICLES = ("a", "an", "the")


def choice_scores(answers: Sequence[Sequence[str]], predictions: Sequence[str]) -> Scores:
    """Any right answer counts. For macro F1, a wrong prediction misses a record's first answer."""
    truths = [
        guess if guess in right else right[0] for right, guess in zip(answers, predictions, strict=True)
    ]
    pairs = list(zip(truths, predictions, strict=True))
    hits, uses = Counter(truth for truth, guess in pairs if truth == guess), Counter([*truths, *predictions])
    scores = Scores.of_records(["accuracy"], [[100 * (truth == guess)] for truth, guess in pairs])
    scores["macro_f1"] = 100 * sum(2 * hits[label] / count for label, count in uses.items()) / len(uses)
    return scores


def span_scores(answers: Sequence[Sequence[str]], predictions: Sequence[str]) -> Scores:
    """Scores spans as SQuAD does: without case, punctuation and articles, against the nearest answer."""
    rows = []
    for right, guess in zip(answers, map(_words, predictions), strict=True):
        truths = list(map(_words, right))
        rows.append([100 * (guess in truths), 100 * max(_f1(truth, guess) for truth in truths)])
    return Scores.of_records(["exact_match", "f1"], rows)


def _words(text: str) -> list[str]:
    kept = (char for char in text.lower() if unicodedata.category(char)[0] != "P" and char not in "$+<=>^`|~")
    return [word for word in "".join(kept).split() if word not in _ARTICLES]


def _f1(truth: list[str], guess: list[str]) -> float:
    shared = (Counter(truth) & Counter(guess)).total()
    return 2 * shared / (len(truth) + len(guess)) if truth or guess else 1
