"""Plain Keras models. Importing this module lets `keras.saving.load_model` find them."""

from tfpipe.qa.choice_readers import AttentiveReader, BagOfWordsReader, ConditionalReader, WordByWordReader
from tfpipe.qa.reader import ChoiceReader
from tfpipe.qa.span_reader import SpanReader
from tfpipe.summarize.model.pointer_generator import PointerGenerator

__all__ = [
    "AttentiveReader",
    "BagOfWordsReader",
    "ChoiceReader",
    "ConditionalReader",
    "PointerGenerator",
    "SpanReader",
    "WordByWordReader",
]
