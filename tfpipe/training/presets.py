"""Named sets of settings for `tfpipe train`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfpipe.corpus.statistics import Sample
from tfpipe.errors import check_choice

PRESETS = ("small", "paper")


@dataclass(frozen=True)
class Preset:
    max_vocab_size: int
    min_word_count: int
    batch_size: int
    epochs: int  # The most, when the user sets no limit.
    average_weights: bool
    task: dict[str, Any]  # Arguments of Summarize,
    model: dict[str, Any]  # of PointerGenerator,
    decoding: dict[str, Any]  # and of Predictor.
    optimizer: dict[str, Any]  # For keras.optimizers.get.


def get_preset(name: str, data: Sample) -> Preset:
    check_choice("preset", name, PRESETS)
    return _small(data) if name == "small" else _paper()


def _paper() -> Preset:
    adagrad = {"learning_rate": 0.15, "initial_accumulator_value": 0.1, "global_clipnorm": 2.0}
    return Preset(
        max_vocab_size=50_000,
        min_word_count=0,
        batch_size=16,
        epochs=13,
        average_weights=False,
        task={"max_enc_steps": 400, "max_dec_steps": 100},
        model={"emb_dim": 128, "hidden_dim": 256},
        decoding={"beams": 4, "min_length": 35},
        optimizer={"class_name": "Adagrad", "config": adagrad},
    )


def _small(data: Sample) -> Preset:
    return Preset(
        max_vocab_size=5000,
        min_word_count=10,  # Rare words stay unknown, so that the model must learn to copy.
        batch_size=32,
        epochs=20,
        average_weights=True,
        task={
            "max_enc_steps": _covering(data.article_words, 75),
            "max_dec_steps": _covering(data.abstract_words, 95),
        },
        model={"emb_dim": 96, "hidden_dim": 96, "dropout": 0.3},
        decoding={
            "beams": 4,
            "min_length": max(1, int(np.percentile(data.abstract_words, 25))),
            "no_repeat_ngram": 1 + int(np.percentile(data.longest_repeats, 80)),
        },
        optimizer={"class_name": "Adam", "config": {"learning_rate": 0.002, "global_clipnorm": 2.0}},
    )


def _covering(words: list[int], percent: int) -> int:
    """A round length that leaves `percent` of the texts whole."""
    return 10 * max(1, math.ceil(np.percentile(words, percent) / 10))
