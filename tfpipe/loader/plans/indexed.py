"""The order of a source: any window of any epoch is worked out from its number, and read by itself."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.data.blend import Schedule
from tfpipe.data.records import Records
from tfpipe.data.source import Concatenated, Source, share_of
from tfpipe.loader.layout import Layout
from tfpipe.loader.order import BlockOrder, Encoded, Numbering, Sampler, Start, Window, rows_of_rank
from tfpipe.loader.padding import longest, padded_lengths
from tfpipe.loader.plans.buckets import BUCKETED_TOGETHER, Buckets
from tfpipe.loader.plans.token_budget import Lengths, TokenBudgetOrder, lengths_of
from tfpipe.loader.plans.windows import Batcher, take_rows
from tfpipe.loader.settings import LoaderSettings

_SCATTERED_WINDOW_BYTES = 2**24  # Rows of one shape need no sorting, so their windows go by size.
_MAX_SCATTERED_BATCHES = 128


class IndexedOrder:
    """`parts` are those of a blend, and `buckets` those that will batch the records, if any will.

    A `sampler` takes the place of our own order.

    Attributes:
        steps: The batches in an epoch.
        reads_own_rows: Whether this rank's windows hold nothing but its own share of each batch.
    """

    def __init__(
        self,
        parts: Sequence[Source],
        schedule: Schedule,
        layout: Layout,
        settings: LoaderSettings,
        buckets: Buckets | None,
        sampler: Sampler | None = None,
    ) -> None:
        if settings.max_tokens or buckets:  # Their number of batches depends on the records drawn.
            fix = 'needs a batch_size and batching="window", to take as many steps in each epoch and rank.'
            if len(parts) > 1:
                raise ConfigError(f"A blend {fix}")
            if settings.sharding == "files":
                raise ConfigError(f'sharding="files" {fix}')
        has_budget = bool(settings.max_tokens) and not buckets
        self._records = Concatenated(parts)
        self._layout, self._settings, self.alarms = layout, settings, self._records.alarms
        known = [axis for axis in layout.axes if axis.lengths in self._records.length_ports]
        self._sorts_first = bool(known) and set(layout.sorted_axes) <= set(known)
        knows_shapes = layout.task.keeps_stored_lengths and set(layout.padded_axes) <= set(known)
        can_slice = layout.is_fixed or (knows_shapes and not (buckets or settings.max_tokens))
        self.reads_own_rows = settings.sharding == "files" or can_slice
        self._slices_batches = can_slice and settings.shards < settings.world_size and not sampler
        self._numbering: Numbering
        if sampler:
            rows = (settings.batch_size or 0) // settings.world_size
            self._numbering = sampler.numbering(self._scattered_batches(rows))
        else:
            self._numbering = self._by_budget() if has_budget else self._by_blocks(schedule, bool(buckets))
        self.window_batches = self._numbering.window_batches
        self.steps = buckets.steps(self._lengths()[:, 0]) if buckets else self._numbering.steps
        if self.steps == 0:
            raise ConfigError(
                f"{len(self._records):,} records fill no batch of {settings.batch_size:,}"
                f"{' within a bucket' if buckets else ''}.\nLower batch_size, or turn drop_remainder off."
            )

    def skippable(self, batches: int) -> int:
        """Counts how many of an epoch's first `batches` need not be read: those of whole windows."""
        return min(batches // self.window_batches, self._numbering.num_windows - 1) * self.window_batches

    def raw_windows(self, epochs: tf.data.Dataset, start: Start) -> tf.data.Dataset:
        """Each window's number, counted across epochs."""
        count = self._numbering.num_windows

        def of_epoch(epoch: tf.Tensor) -> tf.data.Dataset:
            first = tf.cast(epoch == start.epoch, tf.int64) * (start.unread // self.window_batches)
            return tf.data.Dataset.range(epoch * count + first, (epoch + 1) * count)

        return epochs.flat_map(of_epoch)

    def records_of(self, raw: tf.Tensor, batcher: Batcher) -> tuple[Window, Records]:
        """Where lengths are known beforehand, rows are read in their final order, and only this rank's."""
        settings, count = self._settings, self._numbering.num_windows
        with tf.name_scope("order"):
            window = self._numbering.window(raw // count, raw % count)
        if self._sorts_first and (window.lanes is not None or self._slices_batches):
            lengths = self._records.lengths(window.records)
            if window.lanes is not None:
                rows = batcher.rows(window, lengths)
                window, lengths = window.reordered(rows), take_rows(lengths, rows)
            if self._slices_batches:
                window = window._replace(widths=longest(lengths, self._layout.padded_axes, window.batch_ends))
        if self._slices_batches:
            window = rows_of_rank(window, settings.batch_size or 0, settings.rank, settings.world_size)
        if window.passes is None:
            return window, self._records.gather(window.records)
        return window, self._records.draw(window.records, window.passes)

    def placed(self, window: Encoded, raw: tf.Tensor) -> Encoded:
        return window

    def from_start(self, windows: tf.data.Dataset, batcher: Batcher, start: Start) -> tf.data.Dataset:
        """Its windows begin at the start already."""
        return windows

    @property
    def _seed(self) -> int | None:
        return self._settings.seed if self._settings.shuffle else None

    def _lengths(self) -> Lengths:
        return self._records.measure(
            lambda records: lengths_of(self._layout.encode(records), self._layout), "Measuring"
        )

    def _by_budget(self) -> Numbering:
        lengths = padded_lengths(tf.constant(self._lengths()), self._layout, self._settings.boundaries)
        return TokenBudgetOrder(lengths.numpy(), self._settings.max_tokens or 0, self._seed)

    def _by_blocks(self, schedule: Schedule, feeds_buckets: bool) -> Numbering:
        settings, total = self._settings, len(self._records)
        ranges = [share_of(span, settings.shard, settings.shards) for span in self._records.ranges]
        rows = BUCKETED_TOGETHER if feeds_buckets else settings.batch_size or 0
        steps = total // rows if settings.drop_remainder and not feeds_buckets else -(-total // rows)
        draws = len(share_of(range(total), settings.shard, settings.shards))
        scattered = self._scattered_batches(rows) if self._layout.is_fixed else None
        return BlockOrder(ranges, schedule, draws, rows // settings.shards, steps, self._seed, scattered)

    def _scattered_batches(self, rows: int) -> int:
        """Kept fields must not change the order, so only the task's ports count."""
        row = self._layout.task.encode(first_records(self._records, self._settings.shuffle))
        batch_bytes = rows * sum(tensor.numpy().nbytes for tensor in row.values())
        return int(np.clip(_SCATTERED_WINDOW_BYTES // batch_bytes, 1, _MAX_SCATTERED_BATCHES))


def first_records(source: Source, shuffled: bool) -> Records:
    first = tf.zeros([1], tf.int64)
    return source.draw(first, first) if shuffled else source.gather(first)
