"""The batches of `pipeline.py` as NumPy arrays.

Fetching a batch from tf.data costs more than making it. So whole windows are fetched, and cut here.
"""

import bisect
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.data.records import count_records
from tfpipe.data.stream import dataset_options
from tfpipe.loader import padding, pipeline
from tfpipe.loader.order import Encoded, Start
from tfpipe.loader.plans.plan import Plan
from tfpipe.loader.plans.windows import WindowBatcher

Arrays = dict[str, npt.NDArray[Any]]


def batches(plan: Plan, start: Start) -> Iterator[Arrays]:
    """Each array is a contiguous copy: PyTorch refuses some views, and a view would keep its window alive."""
    first_epoch = tf.data.Dataset.range(1)
    if not isinstance(plan.batcher, WindowBatcher):
        fetched = _fetch(pipeline.batches(plan, first_epoch, start, as_supervised=False))
        return ({name: np.array(array) for name, array in batch.items()} for batch in fetched)
    windows = plan.over_epochs(lambda epochs: pipeline.windows(plan, epochs, start), first_epoch, start)
    if plan.fixes_shapes:
        windows = windows.map(lambda window: _with_padding_and_filler(plan, window)).prefetch(1)
    cut = (batch for window in _fetch(windows) for batch in _cut(plan, window))
    return itertools.islice(cut, start.dropped, None)


def _fetch(dataset: tf.data.Dataset) -> Iterator[Any]:
    return dataset.with_options(dataset_options()).as_numpy_iterator()


def _with_padding_and_filler(plan: Plan, window: Encoded) -> Encoded:
    """Padded to the widest boundary, and with a filler as its last row."""
    tensors, boundaries = window.tensors, plan.settings.boundaries
    if boundaries:
        tensors = padding.pad_to_boundaries(tensors, plan.layout, boundaries[-1:])
    return window._replace(tensors=padding.fill_rows(tensors, plan.layout, count_records(tensors) + 1))


def _cut(plan: Plan, window: Encoded) -> Iterator[Arrays]:
    ports, edges = padding.ports_by_name(plan.layout), [0, *window.batch_ends.tolist()]
    all_widths = {axis: values.tolist() for axis, values in window.widths.items()}
    by_axes: dict[tuple[str, ...], Arrays] = {}  # Arrays with the same axes are cut alike.
    for name, array in window.tensors.items():
        by_axes.setdefault(ports[name].axes, {})[name] = array

    for number in range(window.first_batch, len(window.batch_ends)):
        start, end = edges[number : number + 2]
        widths = {axis: values[number] for axis, values in all_widths.items()}
        rows: slice | npt.NDArray[np.int64] = slice(start, end)
        if plan.fixes_shapes:
            widths |= _fixed_widths(plan, widths)
            rows = _own_rows(plan, start, end, widths)
        batch = {}
        for axes, arrays in by_axes.items():
            index = (rows, *[slice(widths.get(axis)) for axis in axes])
            for name, array in arrays.items():
                batch[name] = array[index].copy()
        yield batch


def _fixed_widths(plan: Plan, widths: dict[str, int]) -> dict[str, int]:
    """What `padding.pad_to_boundaries` would pad to."""
    if not (boundaries := plan.settings.boundaries):
        return {}
    first, *others = plan.layout.axes
    limits = {axis.name: axis.limit for axis in others if axis.limit is not None}
    return limits | {first.name: boundaries[bisect.bisect_left(boundaries, widths[first.name])]}


def _own_rows(plan: Plan, start: int, end: int, widths: dict[str, int]) -> slice | npt.NDArray[np.int64]:
    """This rank's rows of a batch, with the window's filler for those that it lacks."""
    offset, share = plan.own_rows(end - start, widths)
    if (start := start + offset) + share <= end:
        return slice(start, start + share)
    rows = np.arange(start, start + share)
    return np.where(rows < end, rows, -1)
