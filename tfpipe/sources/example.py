"""`tf.train.Example`, the payload of both binary formats."""

from collections.abc import Mapping

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfpipe.sources.format import MAX_RECORD_BYTES, Entry

CUT = "the file ends inside this record"


def to_example(texts: Mapping[str, str]) -> bytes:
    example = tf.train.Example()
    for name, text in texts.items():
        example.features.feature[name].bytes_list.value.append(text.encode())
    return example.SerializeToString(deterministic=True)


def from_example(payload: bytes, number: int, byte: int, end: int) -> Entry:
    try:
        features = tf.train.Example.FromString(payload).features.feature
    except DecodeError:
        features = None
    # Protobuf passes over unknown fields, which the graph's parser would trip on in mid-epoch.
    if not features or not starts_example(payload, len(payload)):
        return Entry(number, byte, problem="it is not a tf.train.Example with features")
    return Entry(number, byte, end, {name: _value(feature) for name, feature in features.items()})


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


def _value(feature: tf.train.Feature) -> object:
    kind = feature.WhichOneof("kind")
    values = getattr(feature, kind).value if kind else []
    return values[0] if kind == "bytes_list" and len(values) == 1 else list(values)
