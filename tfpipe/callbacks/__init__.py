"""Keras callbacks: a class in each file."""

from tfpipe.callbacks.evaluate import Evaluate
from tfpipe.callbacks.keep_best import KeepBest
from tfpipe.callbacks.profile import Profile
from tfpipe.callbacks.resume import Resume
from tfpipe.callbacks.throughput import Throughput

__all__ = ["Evaluate", "KeepBest", "Profile", "Resume", "Throughput"]
