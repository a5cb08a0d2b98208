"""What the code that is being traced will run on."""

import tensorflow as tf


def is_under_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def is_plain_cpu() -> bool:
    return not is_under_xla() and not tf.config.list_logical_devices("GPU")
