"""Many records as one dict of tensors, each with the record axis first."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.files.fields import Texts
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


def columns_of(records: Records) -> list[tf.Tensor]:
    """Plain tensors that can be joined end to end: of a list, its items and its lengths."""
    columns = []
    for name in sorted(records):
        values = records[name]
        columns += [values.values, values.row_lengths()] if isinstance(values, tf.RaggedTensor) else [values]
    return columns


def from_columns(columns: Iterable[tf.Tensor], specs: Specs) -> Records:
    each = iter(columns)
    records = {
        name: tf.RaggedTensor.from_row_lengths(next(each), next(each), validate=False)
        if isinstance(specs[name], tf.RaggedTensorSpec)
        else next(each)
        for name in sorted(specs)
    }
    return {name: records[name] for name in specs}


def column_specs(specs: Specs) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([None, *each.shape[1:]], each.dtype) for each in columns_of(no_records(specs))]


def to_columns(values: Mapping[str, Sequence[Any]], specs: Specs) -> list[npt.NDArray[Any]]:
    """Gives what `columns_of` does, from each field's Python values."""

    def column(items: Sequence[Any], dtype: tf.DType) -> npt.NDArray[Any]:
        if dtype == tf.string:
            items = [item.encode() if isinstance(item, str) else item for item in items]
        return np.array(items, dtype.as_numpy_dtype)

    columns = []
    for name in sorted(specs):
        if isinstance(specs[name], tf.RaggedTensorSpec):
            items = [item for row in values[name] for item in row]
            columns += [column(items, specs[name].dtype), np.array(list(map(len, values[name])), np.int64)]
        else:
            columns.append(column(values[name], specs[name].dtype))
    return columns


def as_dicts(records: Records, optional: Collection[str] = ()) -> Iterator[Texts]:
    """Eager records, one at a time, with their texts as `str`. An `optional` list is left out if empty."""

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
        yield {name: it for name, it in zip(records, row, strict=True) if name not in optional or it}


def either(condition: tf.Tensor, then: tf.data.Dataset, otherwise: tf.data.Dataset) -> tf.data.Dataset:
    """Chooses in the graph. The other is never read."""
    count = -tf.cast(condition, tf.int64)  # To take -1 is to take all.
    return then.take(count).concatenate(otherwise.take(-1 - count))
