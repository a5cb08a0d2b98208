"""Layers for models of your own."""

from tfpipe.qa.layers import Highway, WordByWordAttention
from tfpipe.training.layers.neural_vocab import NeuralVocab

__all__ = ["Highway", "NeuralVocab", "WordByWordAttention"]
