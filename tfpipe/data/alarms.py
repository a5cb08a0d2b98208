"""How a fault that the graph meets reaches the user.

TensorFlow's errors name no file, and carry nothing but a message. So graph code rings an `Alarm`: that stops
it with a message of ours, which is all that `fit` can show, and leaves a number for Python to look into.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import tensorflow as tf

from tfpipe.core.errors import Error

CHANGED, COPY_AGAIN = "it was damaged or changed after it was checked", "Copy the file again, and restart."


class Gauge:
    """A number that the graph sets and Python reads. A strategy would mirror a variable, so it is a table."""

    def __init__(self, value: int = 0) -> None:
        with tf.init_scope():
            self._table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, value)

    def get(self) -> tf.Tensor:
        return self._table.lookup(tf.zeros([], tf.int64))

    def set(self, value: tf.Tensor | int) -> tf.Operation:
        return self._table.insert(tf.zeros([], tf.int64), tf.cast(value, tf.int64))


class Alarm:
    """`explain` makes the error, from the number that the alarm was rung with."""

    def __init__(self, explain: Callable[[int], Error]) -> None:
        self._explain, self._number = explain, Gauge(-1)

    def unless(self, is_fine: tf.Tensor, message: tf.Tensor | str, number: tf.Tensor | int = 0) -> tf.Tensor:
        """A scalar to depend on, which fails with `message` if `is_fine` is false."""

        def ring() -> tf.Tensor:
            with tf.control_dependencies([self._number.set(number)]):
                failure = tf.debugging.Assert(tf.identity(is_fine), [message])
            with tf.control_dependencies([failure]):
                return tf.constant(False)

        return tf.cond(is_fine, lambda: tf.constant(True), ring)

    def error(self) -> Error | None:
        """Returns the alarm's error, or None if it has not rung since this was last asked."""
        number = int(self._number.get())
        self._number.set(-1)
        return self._explain(number) if number >= 0 else None


class PythonAlarm(Alarm):
    """For Python that the graph calls. It returns what `note` gives, or else "", for the graph to `check`."""

    def __init__(self) -> None:
        self._noted: list[Error] = []
        # Copies have no traceback, which would keep the reader alive.
        super().__init__(lambda number: copy.copy(self._noted[number]))

    def note(self, error: Error) -> str:
        self._noted.append(error := copy.copy(error))
        return f"{self._noted.index(error)} {error}".encode(errors="replace").decode()

    def check(self, fault: tf.Tensor) -> tf.Tensor:
        number = tf.strings.to_number("0" + tf.strings.regex_replace(fault, "(?s) .*", ""), tf.int64)
        return self.unless(fault == "", tf.strings.regex_replace(fault, r"^\d+ ", ""), number)


@contextmanager
def explained(alarms: Iterable[Alarm]) -> Iterator[None]:
    """Replaces TensorFlow's error by the `DataError` of the alarm that caused it, if one did."""
    op_error = tf.errors.OpError  # A generator may be closed at exit, when modules are gone.
    try:
        yield
    except op_error:
        if error := next(filter(None, (alarm.error() for alarm in alarms)), None):
            raise error from None
        raise
