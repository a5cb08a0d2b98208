"""Keeps the input pipeline off the GPU that another backend trains on."""

import os
import sys
from contextlib import suppress

import tensorflow as tf


def leave_gpus_to_the_backend() -> None:
    """Once TensorFlow has run anything it is too late, and only Keras's setting of memory growth helps."""
    keras = sys.modules.get("keras")
    backend = keras.backend.backend() if keras else os.environ.get("KERAS_BACKEND")
    if backend in ("jax", "torch"):
        with suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
