"""The texts whose words are counted, in whatever `Vocab.build` is given."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.data.stream import Stream
from tfpipe.files.example import from_any_example
from tfpipe.files.fields import SOURCE_NAMES, TARGET_NAMES, BadRecordError, Field, choose_available, items_of
from tfpipe.files.objects import is_endless, rows_of

_PAIR = Field("source", "", usual=SOURCE_NAMES), Field("target", "", usual=TARGET_NAMES)


def texts_in(corpus: Any, max_records: int | None) -> Iterator[str]:
    if isinstance(corpus, tf.data.Dataset):
        never_ends = corpus.cardinality() == tf.data.INFINITE_CARDINALITY
        records: Iterable[Any] = map(_texts_of_element, corpus)
    elif isinstance(corpus, Stream):
        if corpus.is_opaque:
            raise ConfigError(f"Vocab.build takes plain texts, and {corpus.name} holds {corpus.holds}.")
        never_ends, keys = corpus.is_endless, [key for key in corpus.spec.text_keys if key in corpus.fields]
        records = ([record[key] for key in keys or record.keys() - set(corpus.kept)] for record in corpus)
    else:
        never_ends, records = is_endless(corpus), _rows_or_words(corpus)
    if never_ends and max_records is None:
        raise ConfigError("The corpus never ends.\nSay how many of its records to count, with max_records.")
    return (text for record in itertools.islice(records, max_records) for text in _texts(record))


def _rows_or_words(corpus: Any) -> Iterable[Any]:
    """A dict of lists is a table. Any other, such as a `Counter`, has words for its keys."""
    is_words = isinstance(corpus, Mapping) and not any(map(items_of, corpus.values()))
    return corpus if is_words else rows_of(corpus)


def _texts(record: Any) -> list[str]:
    """Lists in a dict are alternative references, which are not trained on."""
    values = record.values() if isinstance(record, Mapping) else items_of(record) or [record]
    texts = (value for value in values if isinstance(value, str | bytes))
    return [text if isinstance(text, str) else text.decode(errors="replace") for text in texts]


def _texts_of_element(element: Any) -> list[Any]:
    """Of a dict or a serialised example, the source and the target, if their names are usual ones."""
    if isinstance(element, tf.Tensor) and element.dtype == tf.string and element.shape.rank == 0:
        element = from_any_example(element.numpy())[0] or element
    if isinstance(element, Mapping):
        with suppress(BadRecordError):
            element = [element[name] for name in choose_available(_PAIR, element).values()]
    parts = tf.nest.flatten(element, expand_composites=True)
    tensors = [tf.reshape(part, [-1]) for part in parts if tf.is_tensor(part) and part.dtype == tf.string]
    return [*parts, *(text for tensor in tensors for text in tensor.numpy())]
