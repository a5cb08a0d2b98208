"""Reading the start of a Dataset now, without taking it from the reader that comes next."""

import itertools

import tensorflow as tf

from tfpipe.data.alarms import Gauge
from tfpipe.data.records import either
from tfpipe.data.stream import dataset_options


class FirstPass:
    """Holds a Dataset's first `count` elements as `head`, and the iterator with the rest."""

    def __init__(self, dataset: tf.data.Dataset, count: int) -> None:
        spec = dataset.element_spec
        self._is_batched = isinstance(spec, tf.TensorSpec) and spec.shape.rank == 0  # Which is far faster.
        pieces, count = (dataset.batch(count), 1) if self._is_batched else (dataset, count)
        self._rest = iter(pieces.with_options(dataset_options()))
        first = list(itertools.islice(self._rest, count))
        self.head = self._elements(tf.data.experimental.from_list(first) if first else pieces.take(0))
        self._is_taken = Gauge()

    def or_else(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        """Returns a Dataset that gives the first pass when it is first read, and later `dataset`."""

        def one_pass(_: tf.Tensor) -> tf.data.Dataset:
            is_taken = self._is_taken.get()
            self._is_taken.set(1)
            pieces = tf.data.Dataset.counter().map(lambda _: self._rest.get_next_as_optional())
            rest = pieces.take_while(lambda piece: piece.has_value()).map(lambda piece: piece.get_value())
            held = self.head.concatenate(self._elements(rest))
            return either(is_taken > 0, dataset, held)

        return tf.data.Dataset.range(1).flat_map(one_pass)

    def _elements(self, pieces: tf.data.Dataset) -> tf.data.Dataset:
        return pieces.unbatch() if self._is_batched else pieces
