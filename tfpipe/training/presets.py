"""What `tfpipe train` does with the settings that are not given."""

import math
from typing import Any

import numpy as np

from tfpipe.corpus.statistics import Sample
from tfpipe.errors import check_choice

COMMON = {
    "seed": 0,
    "keep_best": "score",
    "scored_records": 1000,
    "checkpoint_every": 200,
    "batch_size": 32,
    "accumulate": 1,
    "batching": "window",
    "precision": "float32",
    "optimizer": "adam",
    "warmup_steps": 0,
    "clip_norm": 2.0,
    "clip_value": 0.0,
    "weight_decay": 0.0,
    "average_weights": True,
    "freeze_embeddings": False,
}
READER = COMMON | {
    "vocab_size": 50_000,
    "min_word_count": 1,
    "emb_dim": 64,
    "hidden_dim": 64,
    "dropout": 0.3,
    "learning_rate": 0.003,
    "negatives": 0,
    "whole_vocab": False,
    "highway": 0,
    "max_support": 2000,
    "scored_records": 10_000,
}
_SUMMARIES = COMMON | {"pointer": True, "coverage": False, "xla": False}


def summary_preset(name: str, data: Sample) -> dict[str, Any]:
    check_choice("preset", name, ("small", "paper"))
    return _SUMMARIES | {"preset": name} | (_small(data) if name == "small" else _PAPER)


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


def _small(data: Sample) -> dict[str, Any]:
    return {
        "vocab_size": 8000,
        "min_word_count": 8,  # Rare words stay unknown, so that the model must learn to copy.
        "max_enc_steps": min(_covering(data.article_words, 95), max(100, _covering(data.article_words, 60))),
        "max_dec_steps": _covering(data.abstract_words, 95),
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


def _covering(words: list[int], percent: int) -> int:
    """A round length that leaves `percent` of the texts whole."""
    return 10 * max(1, math.ceil(np.percentile(words, percent) / 10))
