"""The order of a stream: its records as they come, in windows that are shuffled by stateless keys."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.data.alarms import Alarm, explained
from tfpipe.data.blend import Schedule, StreamBlend
from tfpipe.data.first_pass import FirstPass
from tfpipe.data.records import Records, count_records, no_records
from tfpipe.data.replay import Replay
from tfpipe.data.seeds import key
from tfpipe.data.stream import Epoch, Stream, positioned
from tfpipe.loader.bookmarks import Bookmark, Bookmarks
from tfpipe.loader.order import Encoded, Start, Window, batches_in_a_window
from tfpipe.loader.plans.buckets import Buckets
from tfpipe.loader.plans.windows import Batcher
from tfpipe.loader.settings import LoaderSettings

_BUDGETED_TOGETHER = 32  # Rows to a batch, when windows are cut by a budget of tokens.


class RawWindow(NamedTuple):
    """A window that has been read, but not encoded. Its last two members are those of `Encoded`."""

    records: Records
    batches: tf.Tensor
    first_batch: tf.Tensor
    position: tf.Tensor


class _Count(NamedTuple):
    windows: tf.Tensor
    batches: tf.Tensor
    is_numbered: tf.Tensor  # A dataset that has moved on to later epochs does not know its batches' numbers.


class StreamedOrder:
    """`parts` are those of a blend. The attributes are those of `IndexedOrder`, and its `bookmarks`."""

    steps = None

    def __init__(
        self, parts: Sequence[Stream], schedule: Schedule, settings: LoaderSettings, buckets: Buckets | None
    ) -> None:
        self._stream = parts[0] if len(parts) == 1 else StreamBlend(parts, schedule)
        self._schedule, self._settings = schedule, settings
        if settings.shards > 1 and settings.shuffle and settings.epochs and not self._stream.is_endless:
            raise ConfigError(
                'With sharding="files", the ranks of a stream would end an epoch at different steps.\n'
                'Give epochs=None, and stop all ranks after a number of steps. Or use sharding="batch".'
            )
        self._rows = settings.batch_size // settings.shards if settings.batch_size else _BUDGETED_TOGETHER
        self.window_batches = batches_in_a_window(self._rows)
        if buckets:
            self._rows, self.window_batches = 1, buckets.window_records
        self._cuts_batches = bool(settings.batch_size and not buckets)
        self.reads_own_rows = settings.sharding == "files"
        fix = "Check that its texts are not empty, and its filters"
        if settings.drop_remainder:
            fix += ", or turn drop_remainder off"
        self._no_batch = DataError(self._stream.name, "its records fill no batch", f"{fix}.")
        self._empty = Alarm(lambda _: self._no_batch)
        self.alarms = [*self._stream.alarms, self._empty]
        self.start_at(0)

    def start_at(self, batch: int) -> None:
        """Makes this batch the first of the epoch that has its number."""
        self.bookmarks = Bookmarks(Bookmark(batch, batch, 0, 0, (0,) * self._stream.place_size))

    def take_over(self, batch: int, others: Sequence[Bookmark]) -> None:
        """Makes this batch go on with what some other number of ranks had not finished."""
        epoch = min(other.epoch for other in others)
        place = self._stream.earliest([other.place for other in others if other.epoch == epoch])
        self.bookmarks = Bookmarks(Bookmark(batch, epoch, 0, 0, tuple(place)))

    def seek(self, batch: int) -> Start:
        bookmark = self.bookmarks.before(batch)
        unread = batch - bookmark.batch
        is_far = unread > self.window_batches or (any(bookmark.place) and not self._stream.seeks)
        can_wait = tf.executing_eagerly() and not self._settings.service
        return Start(bookmark.epoch, unread, 0, bookmark, Replay() if is_far and can_wait else None)

    def raw_windows(self, epochs: tf.data.Dataset, start: Start) -> tf.data.Dataset:
        raw_windows = epochs.flat_map(lambda epoch: self._raw_windows_of(epoch, start))
        raw_windows = raw_windows.filter(lambda raw: raw.batches > 0)
        if self._cuts_batches:  # Then what is passed over need not be encoded.
            raw_windows = self._counted(raw_windows, lambda raw: raw.batches, start)
        return raw_windows.prefetch(1)

    def records_of(self, raw: RawWindow, batcher: Batcher) -> tuple[Window, Records]:
        with tf.name_scope("order"):
            rows = tf.range(tf.cast(count_records(raw.records), tf.int64))
            ends = tf.minimum(tf.range(1, raw.batches + 1) * self._rows, tf.size(rows, tf.int64))
            window = Window(rows, tf.cast(ends, tf.int32))
            if self._settings.shuffle:  # Each part of a blend is a lane, so that each batch has its shares.
                epoch, number = raw.position[0], raw.position[1]
                lanes, _ = self._schedule(number * self.window_batches * self._rows + rows)
                window_key = key(self._settings.seed, epoch, self._settings.shard, number)
                window = window._replace(lanes=lanes, key=window_key)
        return window, raw.records

    def placed(self, window: Encoded, raw: RawWindow) -> Encoded:
        return window._replace(first_batch=raw.first_batch, position=raw.position)

    def from_start(self, windows: tf.data.Dataset, batcher: Batcher, start: Start) -> tf.data.Dataset:
        """Leaves out the encoded windows before the start. If that is far, it reads its way there now."""
        if not self._cuts_batches and batcher.makes_batches:
            windows = self._counted(windows, batcher.count, start)
        if not (start.replay and start.bookmark):
            return windows
        label = f"Reading {self._stream.name} up to batch {start.bookmark.batch + start.unread:,}"
        with explained(self.alarms):
            return start.replay.watch(label, lambda: FirstPass(windows, 1)).or_else(windows)

    def _counted(
        self, windows: tf.data.Dataset, size: Callable[[Any], tf.Tensor], start: Start
    ) -> tf.data.Dataset:
        """Notes each window's bookmark, and passes over the batches between the start's own and the start."""
        bookmarks, first = self.bookmarks, start.bookmark.batch if start.bookmark else 0

        def count(before: _Count, window: Any) -> tuple[_Count, tuple[tf.Tensor, Any]]:
            batches, (epoch, number) = size(window), tf.unstack(window.position[:2])
            self._require((batches > 0) | (number > 0))
            is_numbered = before.is_numbered & ((before.windows > 0) | (epoch == start.epoch))
            numbers = tf.concat([[first + before.batches], window.position], 0)
            tf.cond(is_numbered, lambda: bookmarks.note(before.windows, numbers), lambda: None)
            if start.replay:
                start.replay.note(before.batches, start.unread)
            passed = tf.clip_by_value(start.unread - before.batches, 0, batches)
            after = _Count(before.windows + 1, before.batches + batches, is_numbered)
            return after, (passed < batches, window._replace(first_batch=passed))

        counted = windows.scan(
            _Count(tf.zeros([], tf.int64), tf.zeros([], tf.int64), tf.constant(True)), count
        )
        return counted.filter(lambda is_due, _: is_due).map(lambda _, window: window)

    def _require(self, has_batch: tf.Tensor) -> tf.Tensor:
        """Endless epochs of nothing would hang."""
        return self._empty.unless(has_batch, str(self._no_batch))

    def _raw_windows_of(self, epoch: tf.Tensor, start: Start) -> tf.data.Dataset:
        settings = self._settings

        def raw(number: tf.Tensor, window: tuple[tf.Tensor, Records]) -> RawWindow:
            positions, records = window
            count = tf.shape(positions, tf.int64)[0]
            batches = count // self._rows if settings.drop_remainder else -(-count // self._rows)
            position = tf.concat([[epoch, number], tf.reduce_sum(positions[:1], 0)], 0)
            with tf.control_dependencies([self._require((batches > 0) | (number > 0))]):
                return RawWindow(records, tf.identity(batches), tf.zeros([], tf.int64), position)

        numbers = tf.constant((start.bookmark or self.bookmarks.origin).numbers, tf.int64)
        numbers = tf.where(epoch == start.epoch, numbers, 0)
        # A count that comes straight from `unstack` crashes tf.data's optimiser.
        window, row, place = numbers[2], numbers[3], numbers[4:]
        order = key(settings.seed, epoch), settings.shuffle, settings.shard, settings.shards
        chunks = self._stream.chunks(Epoch(*order, start=place, replay=start.replay))
        windows = chunks.map(positioned).unbatch().skip(row).batch(self.window_batches * self._rows)
        nothing = (
            tf.zeros([0, 1 + self._stream.place_size], tf.int64),
            no_records(chunks.element_spec.records),
        )
        return windows.concatenate(tf.data.Dataset.from_tensors(nothing)).enumerate(window).map(raw)
