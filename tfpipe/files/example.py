"""`tf.train.Example`, the payload of both binary formats. Importing TensorFlow's own class takes seconds."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tfpipe.core.limits import MAX_RECORD_BYTES
from tfpipe.files.fields import ALTERNATIVES
from tfpipe.files.format import Entry, damage

CUT = "the file ends inside this record"
# The wire format of TensorFlow's example.proto and feature.proto.
_PROTO = """
name: "example.proto" syntax: "proto3"
message_type { name: "BytesList" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "FloatList" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Int64List" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type {
  name: "Feature" oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type_name: "BytesList" oneof_index: 0 }
  field { name: "float_list" number: 2 type_name: "FloatList" oneof_index: 0 }
  field { name: "int64_list" number: 3 type_name: "Int64List" oneof_index: 0 }
}
message_type {
  name: "Features" field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "FeatureEntry" }
  nested_type {
    name: "FeatureEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type_name: "Feature" }
  }
}
message_type { name: "Steps" field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "Feature" } }
message_type {
  name: "Lists" field { name: "steps" number: 1 label: LABEL_REPEATED type_name: "StepsEntry" }
  nested_type {
    name: "StepsEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type_name: "Steps" }
  }
}
message_type {
  name: "SequenceExample"
  field { name: "context" number: 1 type_name: "Features" }
  field { name: "lists" number: 2 type_name: "Lists" }
}
"""
# On the wire an Example is a SequenceExample with a context alone, so one class serves both.
_Example = message_factory.GetMessages([text_format.Parse(_PROTO, FileDescriptorProto())])["SequenceExample"]


def to_example(record: Mapping[str, Any]) -> bytes:
    """Each value is text, bytes, a number, or a list of one of those."""
    example = _Example()
    for name, value in record.items():
        feature = example.context.feature[name]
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
    if not values or (not is_plain and UnknownFieldSet(_Example.FromString(payload))):
        return damage(number, "it is not a tf.train.Example with features", byte, ends_file=False)
    return Entry(
        number, byte, end, values, payload=payload if is_plain and not lists else None, stored=payload
    )


def from_any_example(payload: bytes) -> tuple[dict[str, object], set[str]]:
    """The fields of an Example or a SequenceExample, and the names of those that are feature lists.

    Anything else has no fields.
    """
    try:
        example = _Example.FromString(payload)
    except DecodeError:
        return {}, set()
    context, lists = example.context.feature, example.lists.steps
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


def _value(name: str, feature: Any) -> object:
    kind = feature.WhichOneof("kind")
    if kind != "bytes_list":
        return getattr(feature, kind) if kind else feature  # Numbers must not pass for text.
    values = feature.bytes_list.value
    return values[0] if len(values) == 1 and name != ALTERNATIVES else list(values)
