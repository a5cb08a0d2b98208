"""Scores of summaries."""

from tfpipe.summarize.scoring import evaluate

__all__ = ["evaluate"]
