"""The samples of Megatron's `GPTDataset`, in its order.

It shuffles the sequences of as many epochs as a run needs, joins them, cuts them, and shuffles the samples.
"""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfpipe.data.records import Records
from tfpipe.data.source import Source
from tfpipe.megatron.samples import Samples
from tfpipe.megatron.table import Table

_NEARLY_WHOLE = 0.8  # A last epoch of which less is needed is shuffled by itself, and comes last.


class MegatronSamples(Source):
    """At least `wanted` samples of the shape of `samples`, or one epoch of them.

    Its table has three parts, end to end. For each sequence: its first byte and its length. For each sample:
    its first and last place in the third part, and the tokens skipped. And the shuffled sequences' numbers.
    """

    spec = Samples.spec

    def __init__(self, samples: Samples, wanted: int | None, seed: int) -> None:
        self.name, self.alarms, self._samples, self._seed = samples.name, samples.alarms, samples, seed
        source, stride, extra = samples.source, samples.stride, samples.width - samples.stride
        tokens = source.weight
        epochs = max(1, -(-((wanted or 0) * stride + extra) // tokens))
        self._count = samples.count_in(epochs * tokens)
        self._passes, self._count_first = [epochs], self._count
        earlier = ((epochs - 1) * tokens - extra) // stride
        if epochs > 1 and (wanted or 0) - earlier < int(_NEARLY_WHOLE * ((tokens - extra) // stride)):
            self._passes, self._count_first = [epochs - 1, 1], earlier
        recipe = "GPTDataset", source.layout, stride, extra, self._count, self._passes, seed
        self._table = Table(recipe, self._make_table, source.cache)

    def __len__(self) -> int:
        return self._count

    def digest(self) -> str:
        """Of what the number of samples wanted has decided."""
        return " and ".join(map(str, self._passes))

    def gather(self, numbers: tf.Tensor) -> Records:
        source, width = self._samples.source, self._samples.width
        samples_at, places_at = 2 * len(source), 2 * len(source) + 3 * self._count
        first, last, skipped = self._table.rows(samples_at + 3 * numbers, 3)  # [n]
        places = tf.ragged.range(first, last + 1)  # [n, (sequences)]
        rows = places.value_rowids()  # [m]
        offsets, sizes = self._table.rows(2 * self._table(places_at + places.values), 2)  # [m]
        begins = tf.cumsum(sizes, exclusive=True)
        begins -= tf.gather(tf.gather(begins, places.row_starts()) + skipped, rows)  # Within the sample.
        before = tf.maximum(-begins, 0)
        taken = tf.minimum(width - begins, sizes) - before
        return self._samples.joined(
            offsets + before * source.index.dtype.itemsize, taken, rows, tf.size(numbers)
        )

    def _make_table(self) -> Iterator[np.ndarray]:
        index, chance = self._samples.source.index, np.random.RandomState(self._seed)
        sequences = [np.tile(np.arange(len(index.lengths), dtype=np.int32), count) for count in self._passes]
        samples = np.split(np.arange(self._count), [self._count_first])
        for order in sequences:
            chance.shuffle(order)
        for numbers in samples:
            chance.shuffle(numbers)
        edges = np.cumsum(np.concatenate([[0], *(index.lengths[each] for each in sequences)]), dtype=np.int64)
        starts = np.arange(self._count) * self._samples.stride
        first = np.searchsorted(edges, starts, "right") - 1
        last = np.searchsorted(edges, np.minimum(starts + self._samples.width, edges[-1])) - 1

        yield np.stack([index.offsets, index.lengths], 1)
        cuts = np.stack([first, last, starts - edges[first]], 1)
        yield from (cuts[each] for each in samples)
        yield from sequences
