"""Summarisation with a copy mechanism."""
