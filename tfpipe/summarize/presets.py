"""What `tfpipe train` does with the settings of a summariser that are not given, going by the data."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.data.alarms import explained
from tfpipe.data.source import Source
from tfpipe.data.task import Tensors
from tfpipe.summarize.task import Summarize
from tfpipe.training.settings import COMMON

_SUMMARIES = COMMON | {"pointer": True, "coverage": False, "xla": False, "freeze_embeddings": False}
_SAMPLE_SIZE = 2000
_SHORTEST_CUT = 100
_LEAST_YIELD = 0.25  # A stretch of the articles is read if it gives this much of the mean's copied words.
_PAPER = {
    "vocab_size": 50_000,
    "min_word_count": 0,
    "max_enc_steps": 400,
    "max_dec_steps": 100,
    "emb_dim": 128,
    "hidden_dim": 256,
    "tie_embeddings": False,
    "cues": False,
    "salience": False,
    "dropout": 0.0,
    "word_dropout": 0.0,
    "label_smoothing": 0.0,
    "batch_size": 16,
    "optimizer": "adagrad",
    "learning_rate": 0.15,
    "average_weights": False,
    "keep_best": "loss",
    "scored_records": 16,
    "beams": 4,
    "min_length": 35,
}


class Lengths(NamedTuple):
    """Of the sampled records. Texts are cut at the task's limits."""

    article_words: list[int]
    abstract_words: list[int]
    longest_repeats: list[int]  # The longest run of words that the abstract has twice.
    copied_from: list[int]  # For each word that any abstract takes from its article, its first place there.


def summary_preset(name: str, data: Lengths) -> dict[str, Any]:
    return _SUMMARIES | {"preset": name} | (_small(data) if name == "small" else _PAPER)


def _small(data: Lengths) -> dict[str, Any]:
    return {
        "vocab_size": 8000,
        "min_word_count": 8,  # Rare words stay unknown, so that the model must learn to copy.
        "max_enc_steps": _article_length(data),
        "max_dec_steps": covering(data.abstract_words, 95),
        "emb_dim": 128,
        "hidden_dim": 128,
        "tie_embeddings": True,
        "cues": True,
        "salience": True,
        "dropout": 0.35,
        "weight_decay": 0.02,
        "word_dropout": 0.2,
        "label_smoothing": 0.1,
        "learning_rate": 0.012,
        "warmup_steps": 200,
        "beams": 12,
        "consensus": True,
        "min_length": max(1, int(np.percentile(data.abstract_words, 25))),
        "no_repeat_ngram": 1 + int(np.percentile(data.longest_repeats, 80)),
    }


def _article_length(data: Lengths) -> int:
    """The length past which more words cost time, and bring few of those that the abstracts copy."""
    longest = covering(data.article_words, 95)
    if longest <= _SHORTEST_CUT or not data.copied_from:
        return longest

    def worth(length: int) -> float:
        share_copied = np.mean(np.less(data.copied_from, length))
        share_read = np.minimum(data.article_words, length).sum() / sum(data.article_words)
        return float(share_copied - _LEAST_YIELD * share_read)

    return max(range(_SHORTEST_CUT, longest + 1, 10), key=worth)


def covering(words: Sequence[int], percent: int) -> int:
    """A round length that leaves `percent` of the texts whole."""
    return 10 * max(1, math.ceil(np.percentile(words, percent) / 10))


def note_of_cuts(articles: Any, abstracts: Any) -> list[str]:
    """From a flag for each sampled text, which says whether it is cut."""
    shares = {("articles", "enc"): np.mean(articles), ("abstracts", "dec"): np.mean(abstracts)}
    return [
        f"About {max(share, 0.01):.0%} of the {texts} are cut. To keep more, raise --max-{side}-steps."
        for (texts, side), share in shares.items()
        if share
    ]


def even_sample(source: Source) -> Tensors:
    with explained(source.alarms):
        return source.gather(tf.range(0, len(source), -(-len(source) // _SAMPLE_SIZE), dtype=tf.int64))


def measure_lengths(records: Tensors, task: Summarize) -> Lengths:
    encoded = task.encode(records)
    abstracts = tf.RaggedTensor.from_tensor(encoded["target_batch"], encoded["dec_lens"] - 1).to_list()
    articles = tf.RaggedTensor.from_tensor(encoded["enc_batch_extend_vocab"], encoded["enc_lens"]).to_list()
    return Lengths(
        [len(ids) for ids in articles],
        [len(ids) for ids in abstracts],
        [longest_repeat(ids) for ids in abstracts],
        [
            article.index(word)
            for article, abstract in zip(articles, abstracts, strict=True)
            for word in set(abstract).intersection(article)
        ],
    )


def longest_repeat(ids: list[int]) -> int:
    for length in range(1, len(ids)):
        runs = [tuple(ids[start : start + length]) for start in range(len(ids) - length + 1)]
        if len(set(runs)) == len(runs):
            return length - 1
    return max(len(ids) - 1, 0)
