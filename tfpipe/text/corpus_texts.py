"""The texts whose words are counted, in whatever `Vocab.build` is given."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfpipe.errors import ConfigError, check_integer
from tfpipe.fields import OWN_FIELDS, BadRecordError, choose_available, summary_fields


def texts_in(corpus: Any, max_records: int | None) -> Iterator[str]:
    records: Iterable[Any] = corpus
    is_endless = getattr(corpus, "is_endless", False)
    if isinstance(corpus, tf.data.Dataset):
        records, is_endless = (
            map(_texts_of_element, corpus),
            corpus.cardinality() == tf.data.INFINITE_CARDINALITY,
        )
    elif hasattr(corpus, "kept"):  # A stream, whose other fields are not words to learn.
        wanted = [key for key in OWN_FIELDS if key in corpus.field_specs]
        records = ([record[key] for key in wanted or record.keys() - set(corpus.kept)] for record in corpus)
    if max_records is not None:
        check_integer("max_records", max_records, 1)
    elif is_endless:
        raise ConfigError("The corpus never ends.\nSay how many of its records to count, with max_records.")
    return (text for record in itertools.islice(records, max_records) for text in _texts(record))


def _texts(record: Any) -> list[str]:
    """Lists in a dict are alternative references, which are not trained on."""
    values = (
        record.values()
        if isinstance(record, Mapping)
        else record
        if isinstance(record, list | tuple)
        else [record]
    )
    return [
        value if isinstance(value, str) else value.decode(errors="replace")
        for value in values
        if isinstance(value, str | bytes)
    ]


def _texts_of_element(element: Any) -> list[bytes]:
    """Of a dict or a serialised example, the article and the abstract, if their names are usual ones."""
    if isinstance(element, tf.Tensor) and element.dtype == tf.string and element.shape.rank == 0:
        element = _features(element.numpy()) or element
    if isinstance(element, Mapping):
        with suppress(BadRecordError):
            element = [element[name] for name in choose_available(summary_fields(), element).values()]
    tensors = [
        tf.reshape(part, [-1])
        for part in tf.nest.flatten(element, expand_composites=True)
        if tf.is_tensor(part)
    ]
    return [text for tensor in tensors if tensor.dtype == tf.string for text in tensor.numpy()]


def _features(payload: bytes) -> dict[str, tf.Tensor]:
    try:
        example = tf.train.SequenceExample.FromString(payload)
    except DecodeError:
        return {}
    steps = {name: [feature] for name, feature in example.context.feature.items()}
    steps |= {name: features.feature for name, features in example.feature_lists.feature_list.items()}
    return {
        name: tf.constant([text for step in features for text in step.bytes_list.value], tf.string)
        for name, features in steps.items()
    }
