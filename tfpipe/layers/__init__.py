"""The parts of our Keras models: a class in each file."""

from tfpipe.layers.neural_vocab import NeuralVocab

__all__ = ["NeuralVocab"]
