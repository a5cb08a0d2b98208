"""Plain Keras models. Importing this package lets `keras.saving.load_model` find them."""

from tfpipe.models.attentive_reader import AttentiveReader
from tfpipe.models.bag_of_words_reader import BagOfWordsReader
from tfpipe.models.conditional_reader import ConditionalReader
from tfpipe.models.pointer_generator import PointerGenerator
from tfpipe.models.span_reader import SpanReader

__all__ = ["AttentiveReader", "BagOfWordsReader", "ConditionalReader", "PointerGenerator", "SpanReader"]
