"""Scores of summaries and of answers."""

from tfpipe.metrics.summaries import evaluate

__all__ = ["evaluate"]
