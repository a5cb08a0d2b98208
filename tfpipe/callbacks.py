"""Keras callbacks."""

from tfpipe.summarize.callback import Evaluate
from tfpipe.training.callbacks.keep_best import KeepBest
from tfpipe.training.callbacks.profile import Profile
from tfpipe.training.callbacks.resume import Resume
from tfpipe.training.callbacks.throughput import Throughput

__all__ = ["Evaluate", "KeepBest", "Profile", "Resume", "Throughput"]
