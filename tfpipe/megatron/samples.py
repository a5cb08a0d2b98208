"""Documents joined end to end, and cut into samples.

Megatron shuffles documents with a table of them all for each epoch. Here they are dealt once into groups,
each of which spans the corpus. An epoch shuffles the documents of each group, and starts at another group.
A group's length never changes, so any sample of any epoch is found from one row of one table.
"""

from functools import cache

import numpy as np
import tensorflow as tf

from tfpipe.core.cache import cached
from tfpipe.data.records import Records
from tfpipe.data.seeds import key
from tfpipe.data.source import Source
from tfpipe.data.spec import RecordSpec
from tfpipe.megatron.byte_ranges import Held, Mapped
from tfpipe.megatron.tokens import TokenSource

_GROUP = 64
_GROUP_BYTES = _GROUP * 2 * 8
_PERMUTATIONS = 4096
_HELD_TABLE_BYTES = 2**24


class Groups:
    """A table of [groups, documents, 2]: where each document starts, and its tokens.

    Attributes:
        edges: Where each group starts in the stream of tokens, twice round, and where the last ends.
    """

    def __init__(self, source: TokenSource, dealt: bool) -> None:
        def table() -> list[bytes]:
            documents = source.documents()
            padded = np.pad(documents, [(0, -len(documents) % _GROUP), (0, 0)]).astype("<i8")
            return [(padded.reshape(_GROUP, -1, 2).swapaxes(0, 1) if dealt else padded).tobytes()]

        self._table: Held | Mapped
        if source.path is None:
            values = np.frombuffer(table()[0], "<i8")
        else:
            values = np.memmap(
                path := cached(("groups", source.layout, dealt), table, source.cache), "<i8", "r"
            )
        is_small = source.path is None or values.nbytes <= _HELD_TABLE_BYTES
        self._table = Held(values.tobytes()) if is_small else Mapped(path)
        sizes = values.reshape(-1, _GROUP, 2)[:, :, 1].sum(1)
        self.count = len(sizes)
        with tf.init_scope():
            self.edges = tf.constant(np.cumsum(np.concatenate([[0], sizes, sizes])), tf.int64)

    def rows(self, groups: tf.Tensor) -> tf.Tensor:
        stored = self._table.read(groups * _GROUP_BYTES, tf.fill(tf.shape(groups), np.int64(_GROUP_BYTES)))
        return tf.reshape(tf.io.decode_raw(stored, tf.int64, fixed_length=_GROUP_BYTES), [-1, _GROUP, 2])


def samples_spec(width: int) -> RecordSpec:
    tensors = {"ids": tf.TensorSpec([None, width], tf.int32), "lengths": tf.TensorSpec([None], tf.int32)}
    return RecordSpec("tokens", tensors, is_opaque=True)


class Samples(Source):
    """Sample i is `width` tokens from i · `stride`. It gives `ids`, padded with 0, and their `lengths`."""

    def __init__(self, source: TokenSource, stride: int, width: int, keeps_short: bool) -> None:
        self.name, self.source, self.stride, self.width = source.name, source, stride, width
        self._tokens, self.alarms, self.spec = source.weight, source.alarms, samples_spec(width)
        self._overhead = width - stride - (stride - 1 if keeps_short else 0)
        self.groups = cache(lambda dealt: Groups(source, dealt))

    def __len__(self) -> int:
        return self.count_in(self._tokens)

    def count_in(self, tokens: int) -> int:
        return max(0, (tokens - self._overhead) // self.stride)

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._read(numbers, None)

    def draw(self, numbers: tf.Tensor, keys: tf.Tensor) -> Records:
        return self._read(numbers, keys)

    def _read(self, numbers: tf.Tensor, keys: tf.Tensor | None) -> Records:
        groups, dtype = self.groups(keys is not None), self.source.index.dtype
        starts = numbers * self.stride  # [n], in the stream
        lengths = tf.minimum(self._tokens - starts, self.width)
        if keys is not None:
            starts += tf.gather(groups.edges, keys % groups.count)
        ends = starts + lengths

        # The m groups that the samples touch.
        first = tf.searchsorted(groups.edges, starts, "right", tf.int64) - 1
        # [n, (groups)]
        touched = tf.ragged.range(first, tf.searchsorted(groups.edges, ends, "left", tf.int64))
        samples, ids = touched.value_rowids(), touched.values % groups.count  # [m], [m]
        rows = groups.rows(ids)
        if keys is not None:
            chosen = key(tf.gather(keys, samples), ids) % _PERMUTATIONS
            rows = tf.gather(rows, tf.gather(_permutations(), chosen), batch_dims=1)
        offsets, sizes = tf.unstack(rows, 2, axis=2)  # [m, documents]

        # The k pieces of their documents that lie in the samples.
        begins = tf.gather(groups.edges, touched.values)[:, None] + tf.cumsum(sizes, 1, exclusive=True)
        skipped = tf.maximum(tf.gather(starts, samples)[:, None] - begins, 0)
        taken = tf.minimum(tf.gather(ends, samples)[:, None] - begins, sizes) - skipped
        at = tf.where(taken > 0)  # [k, 2]
        firsts = tf.gather_nd(offsets + skipped * dtype.itemsize, at)
        return self.joined(firsts, tf.gather_nd(taken, at), tf.gather(samples, at[:, 0]), tf.size(numbers))

    def joined(self, offsets: tf.Tensor, sizes: tf.Tensor, samples: tf.Tensor, count: tf.Tensor) -> Records:
        """Reads `count` samples from [k] pieces: each one's first byte, its tokens, and its sample."""
        dtype = self.source.index.dtype
        pieces = self.source.content.read(offsets, sizes * dtype.itemsize)
        stored = tf.strings.unsorted_segment_join(pieces, samples, count)
        tokens = tf.io.decode_raw(stored, tf.as_dtype(dtype.name), fixed_length=self.width * dtype.itemsize)
        return {"ids": self._as_int32(tokens), "lengths": tf.strings.length(stored) // dtype.itemsize}

    def _as_int32(self, tokens: tf.Tensor) -> tf.Tensor:
        ids = tf.cast(tokens, tf.int32)
        if np.can_cast(self.source.index.dtype, np.int32):
            return ids
        message = f"{self.source.name} has a token that is no 32-bit id. Check how it was written."
        with tf.control_dependencies(
            [tf.debugging.assert_equal(tf.cast(ids, tokens.dtype), tokens, message)]
        ):
            return tf.identity(ids)


@cache
def _permutations() -> tf.Tensor:
    with tf.init_scope():
        keys = key(tf.range(_PERMUTATIONS, dtype=tf.int64)[:, None], tf.range(_GROUP, dtype=tf.int64))
        return tf.math.top_k(keys, _GROUP).indices
