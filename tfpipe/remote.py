"""Errors of `tf.io.gfile`. They are apart from `storage.py`, which must not import TensorFlow."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from tfpipe.errors import DataError
from tfpipe.storage import PathLike


@contextmanager
def reading_remotely(path: PathLike) -> Iterator[None]:
    """Turns TensorFlow's refusal to read `path` into a `DataError`."""
    try:
        yield
    except tf.errors.OpError as error:
        cause = f"it cannot be read ({error.message.splitlines()[0]:.200})"
        raise DataError(path, cause, "Check the path and its permissions.") from None
