"""The one object that says how a loader's records become batches, and how it is chosen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from tfpipe.core.processes import default_threads
from tfpipe.data.blend import parts_of
from tfpipe.data.records import count_records
from tfpipe.data.source import Source
from tfpipe.data.stream import Stream
from tfpipe.data.task import Task, Tensors
from tfpipe.loader import padding, service
from tfpipe.loader.bookmarks import Bookmarks
from tfpipe.loader.layout import Layout
from tfpipe.loader.order import Encoded, Sampler, Start
from tfpipe.loader.plans.buckets import BucketBatcher, Buckets, WindowBucketBatcher
from tfpipe.loader.plans.indexed import IndexedOrder, first_records
from tfpipe.loader.plans.streamed import StreamedOrder
from tfpipe.loader.plans.token_budget import BudgetBatcher
from tfpipe.loader.plans.windows import Batcher, WindowBatcher
from tfpipe.loader.settings import LoaderSettings, check_budget, check_together

FOREVER = 2**40


@dataclass
class Plan:
    """The parts that `pipeline.py` runs.

    Attributes:
        parts: The records that the task can use, for each source of a blend.
        order: Says which records come next, and reads them, a window at a time.
        layout: Encodes them.
        batcher: Arranges a window's rows, and cuts them into batches.
        order_start: The batch that starts the first pass. It is that epoch's number too, since no run of so
            many batches can have had that epoch yet.
    """

    settings: LoaderSettings
    parts: Sequence[Stream]
    order: IndexedOrder | StreamedOrder
    layout: Layout
    batcher: Batcher
    order_start: int = 0

    @property
    def end_epoch(self) -> int:
        """After a new start it makes the passes that the run had not finished, and at least one."""
        finished = self.order_start // self.order.steps if self.order.steps else 0
        return self.order_start + max(1, (self.settings.epochs or 2 * FOREVER) - finished)

    @property
    def bookmarks(self) -> Bookmarks | None:
        """A source needs none."""
        return self.order.bookmarks if isinstance(self.order, StreamedOrder) else None

    def share_bookmarks(self, other: "Plan") -> None:
        """Buckets follow the task's lengths, so there only the order's start can be shared."""
        self.start_new_order(other.order_start)
        if isinstance(self.order, StreamedOrder) and other.bookmarks and self.batcher.follows_order:
            self.order.bookmarks = other.bookmarks

    def start_new_order(self, batch: int) -> None:
        self.order_start = batch
        if isinstance(self.order, StreamedOrder):
            self.order.start_at(batch)

    def seek(self, batch: int) -> Start:
        """Finds a batch by its number, counted across epochs."""
        if isinstance(self.order, StreamedOrder):
            return self.order.seek(batch)
        epoch, batch = divmod(batch - self.order_start, self.order.steps)
        unread = self.order.skippable(batch) if self.batcher.follows_order else 0
        return Start(self.order_start + epoch, unread, batch - unread)

    def over_epochs(
        self, run: Callable[[tf.data.Dataset], tf.data.Dataset], first_epoch: tf.data.Dataset, start: Start
    ) -> tf.data.Dataset:
        """What `run` makes of the numbers of an iteration's epochs. `first_epoch` is where they begin."""

        def epochs(first: tf.Tensor) -> tf.data.Dataset:
            return tf.data.Dataset.range(first + start.epoch, first + self.end_epoch)

        if isinstance(self.batcher, BucketBatcher) and self.order.steps:  # They are emptied after each epoch.
            return first_epoch.flat_map(epochs).flat_map(
                lambda epoch: run(tf.data.Dataset.from_tensors(epoch))
            )
        if self.settings.service:  # Workers must be sent a number, and not the counter behind it.
            return first_epoch.flat_map(lambda first: run(epochs(first)))
        return run(first_epoch.flat_map(epochs))

    def map(self, encode: Callable[[Any], Encoded], raw_windows: tf.data.Dataset) -> tf.data.Dataset:
        """`raw_windows.map(encode)`, on several threads or on the workers of a service."""
        if self.settings.service:
            return service.map_on_workers(self.settings.service, encode, raw_windows)
        return raw_windows.map(encode, self.settings.parallel_calls or default_threads(), name="encode")

    @property
    def fixes_shapes(self) -> bool:
        return self.settings.boundaries is not None or self.settings.world_size > 1

    def finish(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """Pads each batch up to its boundary and its full rows, and takes this rank's slice."""
        if self.fixes_shapes:
            return batches.map(self._fix_shapes, name="fix_shapes")
        if self.settings.drop_remainder:
            return batches.map(lambda batch: padding.declare_rows(batch, self.settings.batch_size))
        return batches

    def own_rows(self, rows: Any, widths: Mapping[str, Any]) -> tuple[Any, Any]:
        """Where this rank's slice of a filled batch starts, and its size. It takes ints or tensors.

        Args:
            rows: Those of the batch before it is filled.
            widths: Its length along each axis, after padding.
        """
        settings = self.settings
        if settings.batch_size:
            share = settings.batch_size // settings.world_size
        else:
            if settings.boundaries:
                width = sum(widths[axis.name] for axis in self.layout.sorted_axes)
                rows = (settings.max_tokens or 0) // settings.shards // width
            share = -(-rows // (settings.world_size // settings.shards))
        return 0 if self.order.reads_own_rows else settings.rank * share, share

    def _fix_shapes(self, batch: Tensors) -> Tensors:
        settings, layout = self.settings, self.layout
        if settings.boundaries is not None:
            batch = padding.pad_to_boundaries(batch, layout, settings.boundaries)
        first, share = self.own_rows(count_records(batch), padding.widths_of(batch, layout))
        if self.order.reads_own_rows:
            return padding.fill_rows(batch, layout, share)
        whole = padding.fill_rows(batch, layout, share * settings.world_size)
        return {name: rows[first : first + share] for name, rows in whole.items()}


def choose_plan(
    records: Stream, task: Task, settings: LoaderSettings, sampler: Sampler | None = None
) -> Plan:
    given, schedule = parts_of(records)
    parts = [sampler.records] if sampler else task.select(given, settings.keep_text)
    spec = parts[0].spec
    layout = Layout(task, {name: spec.tensors[name] for name in spec.kept}, settings.keep_text)
    if settings.boundaries is not None:
        settings = replace(settings, boundaries=padding.check_boundaries(settings.boundaries, task))
    if layout.is_fixed:
        settings = _for_fixed_rows(settings, task, parts[0])
    check_together(settings)

    rows = settings.batch_size and settings.batch_size // settings.shards
    budget = settings.max_tokens and settings.max_tokens // settings.shards
    buckets = None
    if settings.batching == "bucket" and settings.shuffle:  # In file order, both ways give the same batches.
        buckets = Buckets.plan(layout, settings.boundaries, rows, budget, settings.drop_remainder)

    batcher: Batcher = WindowBatcher(layout, rows)
    if all(isinstance(part, Source) for part in parts):
        indexed = IndexedOrder(parts, schedule, layout, settings, buckets, sampler)
        return Plan(settings, parts, indexed, layout, BucketBatcher(layout, buckets) if buckets else batcher)
    streamed = StreamedOrder(parts, schedule, settings, buckets)
    if buckets:
        batcher = WindowBucketBatcher(layout, buckets)
    elif budget is not None:
        batcher = BudgetBatcher(layout, budget, settings.boundaries)
    return Plan(settings, parts, streamed, layout, batcher)


def _for_fixed_rows(settings: LoaderSettings, task: Task, records: Stream) -> LoaderSettings:
    """Where all rows have one length there is one bucket, and a budget of tokens is a number of rows."""
    if not settings.max_tokens:
        return replace(settings, batching="window")
    if isinstance(records, Source):
        first = first_records(records, settings.shuffle)
    else:
        first = records.first_records()
    tokens = task.row_tokens or task.encode(first)[task.supervision[0]].shape[-1]
    length = tokens * settings.world_size
    check_budget(settings.max_tokens, length)
    rows = settings.max_tokens // length * settings.world_size
    return replace(settings, batching="window", batch_size=rows, max_tokens=None)
