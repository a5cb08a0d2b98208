"""The whole path from records to batches. Each step is one call into the plan.

A window is a few thousand records. Each operation works on a whole window, which is what makes this fast.
"""

from typing import Any

import tensorflow as tf

from tfpipe.loader.order import Encoded, Start
from tfpipe.loader.plans.plan import Plan

_PREFETCHED_BATCHES = 16


def batches(plan: Plan, first_epoch: tf.data.Dataset, start: Start, as_supervised: bool) -> tf.data.Dataset:
    """What `Loader.dataset` runs. `first_epoch` gives one number: where this iteration begins."""

    def of_epochs(epochs: tf.data.Dataset) -> tf.data.Dataset:
        return plan.batcher.cut(windows(plan, epochs, start))  # Cut each window into padded batches.

    dataset = plan.over_epochs(of_epochs, first_epoch, start).skip(start.dropped)
    dataset = plan.finish(dataset)  # Pad to fixed shapes, and take this rank's rows.
    if as_supervised:
        dataset = dataset.map(plan.layout.as_supervised, name="as_supervised")
    return dataset.prefetch(_PREFETCHED_BATCHES, name="prefetch")


def windows(plan: Plan, epochs: tf.data.Dataset, start: Start) -> tf.data.Dataset:
    """The `Encoded` windows of these epochs, in order. Several are at work at once."""
    places = plan.order.places(epochs, start)  # A stream is read and parsed here. A source gives numbers.

    def encode(place: Any) -> Encoded:
        window, records = plan.order.read(place)  # A source's records are read and parsed here.
        tensors = plan.layout.encode(records)  # The task: tokenize, look up, extend the ids, pad.
        return plan.batcher.arrange(window, tensors)  # Shuffle, and bring similar lengths together.

    return plan.map(encode, places)
