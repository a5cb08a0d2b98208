"""Throughput scripts and their baselines."""
