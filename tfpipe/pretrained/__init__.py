"""Batches in the ids of pretrained models."""
