"""Keras callbacks: a class in each file."""

from tfpipe.callbacks.resume import Resume

__all__ = ["Resume"]
