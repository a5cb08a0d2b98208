"""Keras callbacks: a class in each file."""
