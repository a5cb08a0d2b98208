"""Keras callbacks: a class in each file."""

from tfpipe.callbacks.profile import Profile
from tfpipe.callbacks.resume import Resume

__all__ = ["Profile", "Resume"]
