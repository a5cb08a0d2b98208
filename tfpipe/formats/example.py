"""`tf.train.Example`, the payload of both binary formats."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tfpipe.fields import ALTERNATIVES, OWN_FIELDS, Field, Texts, read_texts
from tfpipe.formats.format import Entry, damage
from tfpipe.formats.kept import Kind, plain
from tfpipe.limits import MAX_RECORD_BYTES

CUT = "the file ends inside this record"


class Schema(NamedTuple):
    """Where some Examples hold their fields."""

    names: Mapping[str, str] = OWN_FIELDS  # For each key, the feature that holds it.
    kinds: Mapping[str, Kind] = {}  # For each kept key, its type. The other keys are texts.

    @classmethod
    def own(cls, kinds: Mapping[str, Kind], texts: Iterable[str] = OWN_FIELDS) -> "Schema":
        """Returns the schema of the files that we write, where each feature has its key's name."""
        return cls({key: key for key in (*texts, *kinds)}, kinds)

    def record(self, payload: bytes) -> Texts:
        """Reads an Example that has been checked before."""
        values = from_example(payload, 0, 0, 0).fields
        texts = [Field(key, "") for key in self.names if key not in self.kinds]
        kept = {key: kind.cast(plain(values[self.names[key]], key)) for key, kind in self.kinds.items()}
        return read_texts(texts, self.names, values) | kept

    def parse(self, examples: tf.Tensor) -> dict[str, tf.Tensor]:
        """Reads [n] serialised Examples in the graph, into a tensor for each key."""
        kinds = {key: self.kinds.get(key, Kind("string")) for key in self.names}
        features = {self.names[key]: feature_for(kind) for key, kind in kinds.items()}
        parsed = tf.io.parse_example(examples, features, name="parse")
        return {
            key: tf.cast(parsed[name], tf.bool) if kinds[key].dtype == "bool" else parsed[name]
            for key, name in self.names.items()
        }


def feature_for(kind: Kind) -> Any:
    """How to parse it. An Example has no bool, so those are stored as numbers."""
    dtype = tf.as_dtype("int64" if kind.dtype == "bool" else kind.dtype)
    if kind.is_list:
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    return tf.io.FixedLenFeature([], dtype)


def to_example(record: Mapping[str, Any]) -> bytes:
    """Each value is text, bytes, a number, or a list of one of those."""
    example = tf.train.Example()
    for name, value in record.items():
        feature = example.features.feature[name]
        if isinstance(value, str):  # The usual case, at half the cost.
            feature.bytes_list.value.append(value.encode())
            continue
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, str | bytes) for item in items):
            feature.bytes_list.value.extend(
                item if isinstance(item, bytes) else str(item).encode() for item in items
            )
        elif any(isinstance(item, float) for item in items):
            feature.float_list.value.extend(items)
        elif items:
            feature.int64_list.value.extend(map(int, items))
    return example.SerializeToString(deterministic=True)


def from_example(payload: bytes, number: int, byte: int, end: int) -> Entry:
    """Parses an Example, a SequenceExample, or Examples that were joined to merge their features."""
    values, lists = from_any_example(payload)
    is_plain = starts_example(payload, len(payload))
    # Protobuf passes over unknown fields, and so over some damage.
    if not values or (not is_plain and UnknownFieldSet(tf.train.SequenceExample.FromString(payload))):
        return damage(number, "it is not a tf.train.Example with features", byte, ends_file=False)
    return Entry(
        number, byte, end, values, payload=payload if is_plain and not lists else None, stored=payload
    )


def from_any_example(payload: bytes) -> tuple[dict[str, object], set[str]]:
    """The fields of an Example or a SequenceExample, and the names of those that are feature lists.

    On the wire an Example is a SequenceExample with a context alone. Anything else has no fields.
    """
    try:
        example = tf.train.SequenceExample.FromString(payload)
    except DecodeError:
        return {}, set()
    context, lists = example.context.feature, example.feature_lists.feature_list
    values = {name: _value(name, context[name]) for name in context}
    values |= {name: [_value(name, step) for step in lists[name].feature] for name in lists}
    return dict(sorted(values.items())), set(lists)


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
        return (
            getattr(feature, kind) if kind else feature
        )  # Numbers here are ids, and must not pass for text.
    values = feature.bytes_list.value
    return values[0] if len(values) == 1 and name != ALTERNATIVES else list(values)
