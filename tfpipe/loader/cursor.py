"""How far a loader has been read, and where its next reader starts."""

import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.data.alarms import Gauge

_NONE = -1
_READ_AGAIN = (
    "This dataset holds the rest of a run, from a loaded state, and has been read. Give the number of epochs "
    "to the Loader and not to fit, or give the Loader epochs=None and fit a steps_per_epoch."
)


class Cursor:
    """A `loaded` batch is every reader's start until one has ended, so a look at a batch does not undo it.

    Attributes:
        given: The batch that the latest loop has come to.
    """

    def __init__(self, loaded: int | None = None) -> None:
        self._loaded = Gauge(_NONE if loaded is None else loaded)
        self.given, self._first, self._is_counted = loaded, loaded or 0, True

    @property
    def loaded(self) -> int | None:
        with tf.init_scope():
            batch = int(self._loaded.get())
        return None if batch == _NONE else batch

    def start(self, first: int, is_counted: bool) -> None:
        """Notes a new reader. That of a Dataset is out of sight, and so not counted."""
        self.given, self._first, self._is_counted = first, first, is_counted

    def advance(self, given: int) -> None:
        self.given, self._is_counted = given, True

    def end(self) -> None:
        self._loaded.set(_NONE)

    def trained(self, batches: int | None) -> int | None:
        """Checks a user's count of batches, or gives ours."""
        if batches is None and not self._is_counted:
            raise ConfigError(
                "The loader cannot see how many batches of its dataset() were used.\n"
                "Give their number, as in state_dict(1000), or use tfpipe.callbacks.Resume."
            )
        if batches is not None and batches < self._first:
            raise ConfigError(
                f"The loader went on from batch {self._first:,}, and {batches:,} is before that.\n"
                "Count from the start of the run, and not from where it was resumed."
            )
        return self.given if batches is None else batches

    def only_once(self, rest: tf.data.Dataset) -> tf.data.Dataset:
        """What follows the loaded batch. `fit(epochs=3)` would train on it three times, so that fails."""

        def start(_: tf.Tensor) -> tf.data.Dataset:
            tf.debugging.Assert(self._loaded.get() != _NONE, [_READ_AGAIN])
            return rest

        def end(_: tf.Tensor) -> tf.data.Dataset:
            self.end()
            return rest.take(0)

        one = tf.data.Dataset.range(1)
        return one.flat_map(start).concatenate(one.flat_map(end))
