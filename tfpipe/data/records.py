"""Many records as one dict of tensors, each with the record axis first."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.files.fields import ALTERNATIVES, Texts
from tfpipe.files.kept import plain

Records = dict[str, tf.Tensor]
Specs = dict[str, tf.TypeSpec]


def count_records(records: Records) -> tf.Tensor:
    first = next(iter(records.values()))
    return first.nrows(tf.int32) if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]


def select_rows(records: Records, is_wanted: tf.Tensor) -> Records:
    count = count_records(records)
    with tf.control_dependencies([tf.debugging.assert_equal(tf.size(is_wanted), count, "One bool a record")]):
        rows = tf.where(is_wanted)[:, 0]
    return tf.cond(  # Gathering copies the text, and most chunks lose nothing.
        tf.size(rows) == count,
        lambda: records,
        lambda: {name: tf.gather(values, rows) for name, values in records.items()},
    )


def specs_of(records: Records) -> Specs:
    """Returns the tensor specs for any number of records like these."""
    return {
        name: tf.RaggedTensorSpec([None, None], values.dtype)
        if isinstance(values, tf.RaggedTensor)
        else tf.TensorSpec([None], values.dtype)
        for name, values in records.items()
    }


def no_records(specs: Specs) -> Records:
    def empty(spec: tf.TypeSpec) -> tf.Tensor:
        shape = [0, *(size or 0 for size in spec.shape[1:])]
        if isinstance(spec, tf.RaggedTensorSpec):
            values = tf.zeros([0, *shape[spec.ragged_rank + 1 :]], spec.dtype)
            splits = [tf.zeros([1], spec.row_splits_dtype)] * spec.ragged_rank
            return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)
        return tf.zeros(shape, spec.dtype)

    return {name: empty(spec) for name, spec in specs.items()}


def as_dicts(records: Records) -> Iterator[Texts]:
    """Eager records, one at a time, with their texts as `str`."""

    def column(name: str, values: tf.Tensor) -> list[Any]:
        if isinstance(values, tf.RaggedTensor):
            items, edges = column(name, values.values), values.row_splits.numpy()
            return [items[start:end] for start, end in itertools.pairwise(edges)]
        array = values.numpy()
        if array.dtype == np.float32:
            return array.astype(str).astype(float).tolist()  # 0.1, and not 0.10000000149.
        return (np.frompyfunc(plain, 2, 1)(array, name) if array.dtype == object else array).tolist()

    columns = [column(name, values) for name, values in records.items()]
    for row in zip(*columns, strict=True):
        yield {name: it for name, it in zip(records, row, strict=True) if name != ALTERNATIVES or it}


def either(condition: tf.Tensor, then: tf.data.Dataset, otherwise: tf.data.Dataset) -> tf.data.Dataset:
    """Chooses in the graph. The other is never read."""
    count = -tf.cast(condition, tf.int64)  # To take -1 is to take all.
    return then.take(count).concatenate(otherwise.take(-1 - count))
