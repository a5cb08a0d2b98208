"""What a model wants from records: a file for each task."""
