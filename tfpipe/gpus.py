"""Keeps the input pipeline off the GPU that another backend trains on."""

from contextlib import suppress

import keras
import tensorflow as tf


def leave_gpus_to_the_backend() -> None:
    """Once TensorFlow has run anything it is too late, and only Keras's setting of memory growth helps."""
    if keras.backend.backend() != "tensorflow":
        with suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
