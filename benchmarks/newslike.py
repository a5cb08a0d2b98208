"""Random text with the lengths, word frequencies and unknown-word rate of CNN/Daily Mail."""

import string
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tfpipe

_DISTINCT_WORDS = 200_000


def write_newslike(folder: Path, count: int) -> None:
    """Writes `train.tfrecord` and `vocab`."""
    folder.mkdir()
    (folder / "vocab").write_text("\n".join(map(_spelling, range(_DISTINCT_WORDS))))
    tfpipe.write(newslike(count), folder / "train.tfrecord")


def newslike(count: int) -> Iterator[dict[str, str]]:
    words = np.array([_spelling(rank) for rank in range(_DISTINCT_WORDS)], object)
    chance = np.random.default_rng(0)
    cumulative = np.cumsum((np.arange(len(words)) + 3.0) ** -1.25)  # Zipf's law.
    for length in chance.lognormal(6.5, 0.5, count).astype(int) + 20:
        article = words[np.searchsorted(cumulative, chance.uniform(0, cumulative[-1], length))]
        sentences = [" ".join(chance.choice(article, 14)) for _ in range(chance.integers(3, 6))]
        yield {"article": " ".join(article), "abstract": " ".join(f"<s> {text} </s>" for text in sentences)}


def _spelling(rank: int) -> str:
    """Distinct words, of which the rarer are the longer."""
    letters = np.base_repr(rank, 10).translate(str.maketrans(string.digits, "etaoinshrd"))
    return letters + letters[:-1]
