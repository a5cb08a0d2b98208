"""Keras parts that several models use. Only `kernels` imports TensorFlow."""
