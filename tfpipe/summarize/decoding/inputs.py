"""The articles, and the fields that go with them, in whatever a `Predictor` is given."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.core.ports import EXAMPLE_MASK, SAMPLE_WEIGHT
from tfpipe.data.records import as_dicts
from tfpipe.data.stream import Stream
from tfpipe.files.example import from_any_example
from tfpipe.files.fields import ALTERNATIVES, BadRecordError, Texts, choose
from tfpipe.files.objects import rows_of
from tfpipe.pairs.fields import CHAT, TURNS, summary_fields
from tfpipe.summarize.ports import COPY_PORTS, PLAIN_PORTS, SHAPES_PORT

_ARTICLE = summary_fields()[0]
_LOADERS_ARTICLES = "original_articles"
_OUR_PORTS = {port.name for port in (*PLAIN_PORTS, *COPY_PORTS, SHAPES_PORT, EXAMPLE_MASK)}
_NOT_CARRIED = {"abstract", "summary", ALTERNATIVES, CHAT, TURNS, SAMPLE_WEIGHT.name}


def articles_in(given: Any) -> Iterator[tuple[bytes, Texts]]:
    """Each article, and its kept fields. A dict keeps all of its fields but its texts."""
    if isinstance(given, str | bytes) or getattr(given, "shape", None) == ():
        raise ConfigError("A Predictor takes a list of articles. For one, pass [article].")
    if isinstance(given, Stream):
        kept = [name for name in given.kept if name != SAMPLE_WEIGHT.name]
        records: Iterable[Any] = (
            {name: record[name] for name in record if name in kept or name == "article"} for record in given
        )
        return (_split(*item, carries_all=True) for item in enumerate(records))
    items = _rows_of_batch(given) if isinstance(given, Mapping) else _flattened(rows_of(given))
    return (_split(*item) for item in enumerate(items))


def _parsed(item: Any) -> Any:
    """The article of a serialised example. Any other item stays as it is."""
    values = from_any_example(item)[0] if isinstance(item, bytes) else {}
    return {"article": values[_article_name(values, "An example")]} if values else item


def _flattened(items: Iterable[Any]) -> Iterator[Any]:
    """An item that is made of tensors or arrays may be a whole batch."""
    for item in items:
        item = item[0] if isinstance(item, tuple) and len(item) == 2 else item  # An article and its abstract.
        if isinstance(item, Mapping) and any(map(_is_array, item.values())):
            yield from _rows_of_batch(item)
        elif _is_array(item):
            yield from map(_parsed, np.ravel(item).tolist())
        else:
            yield item


def _rows_of_batch(columns: Mapping[str, Any]) -> Iterator[Texts]:
    """The records of a batch. A dict with any scalar in it is one record."""
    name = _article_name(columns, "The dict")
    is_one = any(np.isscalar(values) or getattr(values, "shape", None) == () for values in columns.values())
    rows = rows_of({key: _as_list(values, is_one) for key, values in columns.items()})
    if name != _LOADERS_ARTICLES:
        return rows
    kept = [key for key in columns if key not in _OUR_PORTS]
    return ({key: row[key] for key in (name, *kept)} for row in rows if row.get(EXAMPLE_MASK.name, 1))


def _as_list(values: Any, is_one: bool) -> list[Any]:
    if not _is_array(values):
        return [values] if is_one else list(values)
    tensor = values if tf.is_tensor(values) else tf.constant(values)
    return [row["value"] for row in as_dicts({"value": tensor[None] if is_one else tensor})]


def _split(index: int, item: Any, carries_all: bool = False) -> tuple[bytes, Texts]:
    record = item if isinstance(item, Mapping) else {"article": item}
    name = _article_name(record, f"Record {index}")
    try:
        if not isinstance(record[name], str | bytes | list):
            raise BadRecordError("it is not text", "")
        article = _ARTICLE.read(record, name, lambda guess: None)["article"]
    except BadRecordError:
        raise ConfigError(f"Article {index} is not a str of valid Unicode: {record[name]!r:.60}.") from None
    left_out = {name} if carries_all else {name, *_NOT_CARRIED}
    return article.encode(), {key: value for key, value in record.items() if key not in left_out}


def _article_name(record: Mapping[str, Any], subject: str) -> str:
    if _LOADERS_ARTICLES in record:
        return _LOADERS_ARTICLES
    if "enc_batch" in record:
        raise ConfigError("This batch has ids, and no text to summarise.\nGive its Loader keep_text=True.")
    try:
        return choose([_ARTICLE], [name for name in record if name != "abstract"])["article"]
    except BadRecordError as bad:
        raise ConfigError(f'{subject} has no article: {bad.cause}.\nPut the text under "article".') from None


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or tf.is_tensor(value)
