"""What fine-tuning does with the settings that are not given, going by the model and the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfpipe.pretrained.fine_tuning.network import Published
from tfpipe.summarize.presets import covering, longest_repeat
from tfpipe.training.settings import COMMON

_WHOLE_PERCENT = 99  # Batches are sorted by length, so a generous limit costs little.
_LEAST_REPEAT = 3
_T5_RATE, _USUAL_RATE = 5e-4, 5e-5  # T5's weights are far larger than others'.


def fine_tuning_preset(
    model: Published, article_lengths: Sequence[int], abstracts: Sequence[list[int]]
) -> dict[str, Any]:
    """The lengths and the `abstracts` are of a sample, in the model's ids."""
    repeats = np.percentile([longest_repeat(ids) for ids in abstracts], 95)
    return COMMON | {
        "max_enc_steps": min(covering(article_lengths, _WHOLE_PERCENT), model.longest_article),
        "max_dec_steps": min(covering([*map(len, abstracts)], _WHOLE_PERCENT), model.longest_article),
        "batch_size": 8,
        "learning_rate": _T5_RATE if model.is_t5 else _USUAL_RATE,
        "warmup_steps": 50,
        "clip_norm": 1.0,
        "label_smoothing": 0.0,
        "average_weights": False,
        "scored_records": 200,
        "beams": 4,
        "min_length": 1,
        "length_penalty": 1.0,
        "no_repeat_ngram": max(_LEAST_REPEAT, 1 + int(repeats)),
    }
