"""Trains and runs an encoder-decoder of `transformers`, such as T5 or BART."""
