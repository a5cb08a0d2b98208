"""Scores of summaries."""
