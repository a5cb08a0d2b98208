"""Counting the rows, tokens and padding of anyone's batches."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tfpipe.core.errors import ConfigError

Pipeline = Callable[[], Iterable[Any]]

_MOST_COLUMNS = 4
_MASKS = ("padding_mask", "attention_mask", "label_mask")  # How their names end.


def endless(pipeline: Pipeline) -> Iterator[Any]:
    """Goes through what the pipeline returns again and again. If that is an iterator, it is called again."""
    batches = pipeline()
    while True:
        rest = iter(batches)
        if not (first := list(itertools.islice(rest, 1))):
            raise ConfigError("it gave no batch")
        yield first.pop()
        yield from rest
        batches = pipeline() if rest is batches else batches


def with_tuples(batches: Iterator[Any]) -> Iterator[Any]:
    """A `DataLoader` gives (x, y) as a list, which must not pass for two records. The first batch tells."""
    first, rows = next(batches), set[int]()
    if isinstance(first, list) and len(first) <= _MOST_COLUMNS:
        with suppress(ConfigError):
            rows = set(map(count_rows, first))
    batches = itertools.chain([first], batches)
    return map(tuple, batches) if len(rows) == 1 and min(rows) > len(first) else batches


def count_rows(batch: Any) -> int:
    """A batch is an array, a list of records or texts, or a dict or a tuple whose first member is a batch."""
    if isinstance(batch, Mapping):
        return count_rows(next(iter(batch.values()), None))
    if isinstance(batch, tuple) and batch and not isinstance(batch[0], str | bytes):
        return count_rows(batch[0])
    if isinstance(batch, list | tuple):
        return len(batch)
    if not len(getattr(batch, "shape", ())):
        raise ConfigError(f"it gave {batch!r:.40} where a batch should have rows. It must batch its records")
    return int(batch.shape[0])


def count_tokens(batch: Any) -> tuple[int, int]:
    """The real tokens and all the positions, going by the masks in its dicts. Without any, both are 0."""
    masks = [np.asarray(mask) for mask in _masks(batch)]
    return sum(int(np.count_nonzero(mask)) for mask in masks), sum(mask.size for mask in masks)


def _masks(batch: Any) -> list[Any]:
    if isinstance(batch, Mapping):
        return [values for name, values in batch.items() if str(name).endswith(_MASKS)]
    return [mask for part in batch for mask in _masks(part)] if isinstance(batch, tuple) else []
