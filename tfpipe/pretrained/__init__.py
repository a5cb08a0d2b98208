"""Batches in the ids of pretrained models, and in `fine_tuning/` the commands for such a summariser."""
