"""Scores of summaries and of answers."""
