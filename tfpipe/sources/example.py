"""`tf.train.Example`, the payload of both binary formats."""

from collections.abc import Mapping

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfpipe.sources.fields import ALTERNATIVES, OWN_FIELDS, Field, Texts, read_texts
from tfpipe.sources.file import MAX_RECORD_BYTES
from tfpipe.sources.format import Entry, damage

CUT = "the file ends inside this record"


def to_example(texts: Mapping[str, str | bytes | list[str]]) -> bytes:
    example = tf.train.Example()
    for name, value in texts.items():
        for item in value if isinstance(value, list) else [value]:
            example.features.feature[name].bytes_list.value.append(
                item.encode() if isinstance(item, str) else item
            )
    return example.SerializeToString(deterministic=True)


def from_example(payload: bytes, number: int, byte: int, end: int) -> Entry:
    try:
        features = tf.train.Example.FromString(payload).features.feature
    except DecodeError:
        features = None
    # Protobuf passes over unknown fields, which the graph's parser would trip on in mid-epoch.
    if not features or not starts_example(payload, len(payload)):
        return damage(number, "it is not a tf.train.Example with features", byte, ends_file=False)
    return Entry(number, byte, end, {name: _value(name, features[name]) for name in sorted(features)})


def texts_of(payload: bytes, names: Mapping[str, str] = OWN_FIELDS) -> Texts:
    """Of an Example that has been checked before."""
    return read_texts([Field(key, "") for key in names], names, from_example(payload, 0, 0, 0).fields)


def starts_example(head: bytes, length: int) -> bool:
    """Whether `head` starts an Example of `length` bytes: field 1, then a varint of the bytes left."""
    left = 0
    for size, byte in enumerate(head[1:6], 1):
        left |= (byte & 0x7F) << 7 * (size - 1)
        if byte < 0x80:
            return head[0] == 0x0A and 1 + size + left == length
    return False


def too_long(length: int) -> str:
    return f"its header claims {length:,} bytes, over the limit of {MAX_RECORD_BYTES >> 20} MiB"


def _value(name: str, feature: tf.train.Feature) -> object:
    kind = feature.WhichOneof("kind")
    if kind != "bytes_list":
        return kind and getattr(feature, kind)  # Numbers here are ids, and must not pass for text.
    values = feature.bytes_list.value
    return values[0] if len(values) == 1 and name != ALTERNATIVES else list(values)
