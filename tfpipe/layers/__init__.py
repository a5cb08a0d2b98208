"""The parts of our Keras models: a class in each file."""

from tfpipe.layers.highway import Highway
from tfpipe.layers.neural_vocab import NeuralVocab
from tfpipe.layers.word_by_word_attention import WordByWordAttention

__all__ = ["Highway", "NeuralVocab", "WordByWordAttention"]
