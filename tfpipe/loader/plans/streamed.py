"""The order of a stream: its records as they come, in windows that are shuffled by stateless keys."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfpipe.core.errors import DataError
from tfpipe.data.alarms import Alarm
from tfpipe.data.blend import Schedule, StreamBlend
from tfpipe.data.records import Records, count_records, no_records, requiring_records
from tfpipe.data.seeds import key
from tfpipe.data.stream import Epoch, Stream
from tfpipe.loader.order import Start, Window, batches_in_a_window
from tfpipe.loader.plans.buckets import BUCKETED_TOGETHER
from tfpipe.loader.plans.windows import Batcher
from tfpipe.loader.settings import LoaderSettings

_BUDGETED_TOGETHER = 32  # Rows to a batch, when windows are cut by a budget of tokens.


class RawWindow(NamedTuple):
    """A window that has been read, but not encoded."""

    epoch: tf.Tensor
    number: tf.Tensor
    records: Records
    batches: tf.Tensor
    first_batch: tf.Tensor


class StreamedOrder:
    """`parts` are those of a blend. The attributes are those of `IndexedOrder`."""

    steps = None

    def __init__(
        self, parts: Sequence[Stream], schedule: Schedule, settings: LoaderSettings, feeds_buckets: bool
    ) -> None:
        self._stream = parts[0] if len(parts) == 1 else StreamBlend(parts, schedule)
        self._schedule, self._settings = schedule, settings
        self._rows = settings.batch_size // settings.shards if settings.batch_size else _BUDGETED_TOGETHER
        self._rows = BUCKETED_TOGETHER if feeds_buckets else self._rows
        self._drops_remainder = settings.drop_remainder and not feeds_buckets
        self.window_batches = batches_in_a_window(self._rows)
        self.reads_own_rows, self.is_endless = settings.sharding == "files", self._stream.is_endless
        fix = "Check that its texts are not empty, and its filters"
        if settings.drop_remainder:
            fix += ", or turn drop_remainder off"
        self._no_batch = DataError(self._stream.name, "its records fill no batch", f"{fix}.")
        self._empty = Alarm(lambda _: self._no_batch)
        self.alarms = [*self._stream.alarms, self._empty]

    def skippable(self, batches: int) -> int:
        """How many of the first `batches` need no encoding: all, though their records must be read."""
        return batches

    def raw_windows(self, epochs: tf.data.Dataset, start: Start) -> tf.data.Dataset:
        def pass_over(left: tf.Tensor, raw: RawWindow) -> tuple[tf.Tensor, RawWindow]:
            passed = tf.minimum(left, raw.batches)
            return left - passed, raw._replace(first_batch=passed)

        raw_windows = epochs.flat_map(self._raw_windows_of)
        if start.unread:
            raw_windows = raw_windows.scan(tf.constant(start.unread, tf.int64), pass_over)
        return raw_windows.filter(lambda raw: raw.first_batch < raw.batches).prefetch(1)

    def records_of(self, raw: RawWindow, batcher: Batcher) -> tuple[Window, Records]:
        with tf.name_scope("order"):
            rows = tf.range(tf.cast(count_records(raw.records), tf.int64))
            ends = tf.minimum(tf.range(1, raw.batches + 1) * self._rows, tf.size(rows, tf.int64))
            window = Window(rows, tf.cast(ends, tf.int32), first_batch=raw.first_batch)
            if self._settings.shuffle:  # Each part of a blend is a lane, so that each batch has its shares.
                lanes, _ = self._schedule(raw.number * self.window_batches * self._rows + rows)
                window_key = key(self._settings.seed, raw.epoch, self._settings.shard, raw.number)
                window = window._replace(lanes=lanes, key=window_key)
        return window, raw.records

    def requiring_batches(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """Those of one epoch, which must have some: endless epochs of nothing would hang."""
        return requiring_records(batches, self._require).map(lambda _, batch: batch)

    def _require(self, has_batch: tf.Tensor) -> tf.Tensor:
        return self._empty.unless(has_batch, str(self._no_batch))

    def _raw_windows_of(self, epoch: tf.Tensor) -> tf.data.Dataset:
        def raw(number: tf.Tensor, records: Records) -> RawWindow:
            count = tf.cast(count_records(records), tf.int64)
            batches = count // self._rows if self._drops_remainder else -(-count // self._rows)
            with tf.control_dependencies([self._require((batches > 0) | (number > 0))]):
                return RawWindow(epoch, number, records, tf.identity(batches), tf.zeros([], tf.int64))

        settings = self._settings
        chunks = self._stream.chunks(
            Epoch(key(settings.seed, epoch), settings.shuffle, settings.shard, settings.shards)
        )
        end = tf.data.Dataset.from_tensors(no_records(chunks.element_spec))  # So that there is one to check.
        return chunks.unbatch().batch(self.window_batches * self._rows).concatenate(end).enumerate().map(raw)
