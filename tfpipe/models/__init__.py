"""Plain Keras models. Importing this package lets `keras.saving.load_model` find them."""

from tfpipe.models.attentive_reader import AttentiveReader
from tfpipe.models.bag_of_words_reader import BagOfWordsReader
from tfpipe.models.conditional_reader import ConditionalReader
from tfpipe.models.pointer_generator import PointerGenerator
from tfpipe.models.reader import ChoiceReader
from tfpipe.models.span_reader import SpanReader
from tfpipe.models.word_by_word_reader import WordByWordReader

__all__ = [
    "AttentiveReader",
    "BagOfWordsReader",
    "ChoiceReader",
    "ConditionalReader",
    "PointerGenerator",
    "SpanReader",
    "WordByWordReader",
]
