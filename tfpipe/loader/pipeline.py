"""The whole path from records to batches. Every step works on a window: a few thousand records at once.

`choose_plan` in plans/plan.py picks the parts. For TFRecord shards they are:

    read, parse      data/shards.py      (tfpipe.read: data/example_files.py)
    shuffle          data/deck.py and data/pools.py
    order, windows   plans/streamed.py   (tfpipe.read: plans/indexed.py)
    encode           the task, whose `select` has left out the records that it cannot use
    bucket, cut      plans/windows.py    (batching="bucket": plans/buckets.py)
"""

from typing import Any

import tensorflow as tf

from tfpipe.loader.order import Encoded, Start
from tfpipe.loader.plans.plan import Plan

_PREFETCHED_BATCHES = 16


def windows(plan: Plan, epochs: tf.data.Dataset, start: Start) -> tf.data.Dataset:
    """The `Encoded` windows of these epochs, in order. Several are at work at once."""
    raw_windows = plan.order.raw_windows(epochs, start)  # A stream reads and parses. A source only counts.

    def encode(raw: Any) -> Encoded:
        window, records = plan.order.records_of(raw, plan.batcher)  # Here a source reads, by number.
        tensors = plan.layout.encode(records)  # Tokenize, look up, extend ids, and pad to the longest.
        arranged = plan.batcher.arrange(window, tensors)  # Shuffle, and bring similar lengths together.
        return plan.order.placed(arranged, raw)  # A stream notes where it is, to resume there.

    return plan.order.from_start(plan.map(encode, raw_windows), plan.batcher, start)


def batches(plan: Plan, first_epoch: tf.data.Dataset, start: Start, as_supervised: bool) -> tf.data.Dataset:
    """What `Loader.dataset` runs. `first_epoch` gives one number: where this iteration begins."""

    def of_epochs(epochs: tf.data.Dataset) -> tf.data.Dataset:
        return plan.batcher.cut(windows(plan, epochs, start))  # Slice out batches, and trim their padding.

    dataset = plan.over_epochs(of_epochs, first_epoch, start).skip(start.dropped)
    dataset = plan.finish(dataset)  # Only with boundaries or ranks: fixed shapes, and this rank's rows.
    if as_supervised:
        dataset = dataset.map(plan.layout.as_supervised, name="as_supervised")
    return dataset.prefetch(_PREFETCHED_BATCHES, name="prefetch")
