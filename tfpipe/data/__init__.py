"""Streams yield records in a known order. Sources can also count them, and fetch them by number."""

from contextlib import suppress

import keras
import tensorflow as tf


def leave_gpus_to_the_backend() -> None:
    """Keeps the input pipeline off another backend's GPU, unless TensorFlow has already started."""
    if keras.backend.backend() != "tensorflow":
        with suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")


leave_gpus_to_the_backend()
