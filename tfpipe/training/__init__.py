"""Whole jobs: training a run, and evaluating it."""
