"""The interface of the classic pointer-generator's `data.py` and `batcher.py`, over the fast pipeline."""

from tfpipe.compat.batch import Batch
from tfpipe.compat.batcher import Batcher
from tfpipe.compat.data import (
    PAD_TOKEN,
    SENTENCE_END,
    SENTENCE_START,
    START_DECODING,
    STOP_DECODING,
    UNKNOWN_TOKEN,
    Vocab,
    abstract2ids,
    abstract2sents,
    article2ids,
    example_generator,
    outputids2words,
    show_abs_oovs,
    show_art_oovs,
)
from tfpipe.compat.example import Example

__all__ = [
    "PAD_TOKEN",
    "SENTENCE_END",
    "SENTENCE_START",
    "START_DECODING",
    "STOP_DECODING",
    "UNKNOWN_TOKEN",
    "Batch",
    "Batcher",
    "Example",
    "Vocab",
    "abstract2ids",
    "abstract2sents",
    "article2ids",
    "batcher",
    "data",
    "example_generator",
    "outputids2words",
    "show_abs_oovs",
    "show_art_oovs",
]
