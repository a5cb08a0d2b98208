"""Formats turn bytes into records. They know nothing of order, caches or models."""
