"""Parsing Examples that nobody has checked, in the graph, by what the first of them look like."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfpipe.core.limits import MAX_RECORD_BYTES, over_the_limit
from tfpipe.data.spec import feature_for
from tfpipe.files.example import from_any_example
from tfpipe.files.fields import ALTERNATIVES, BadRecordError, Field, choose_available
from tfpipe.files.kept import WEIGHT, KeptField, Kind, choose_kept, plain
from tfpipe.files.wanted import Wanted

_NOT_AN_EXAMPLE = "it is not a tf.train.Example or a SequenceExample with features"
_BLOCK_BYTES = 64
_HIGH_BITS = np.frombuffer(b"\x80" * 8, np.int64)


class ExampleParser:
    """Turns serialised `Example`s or `SequenceExample`s into records.

    Args:
        sample: The first few. They decide which features are read, and their types.
        wanted: The fields to read. The last text, the target, may be absent.
        announce: Hears of what was guessed.
        beside: The lists of texts that we ourselves write beside a record's.

    Attributes:
        names: For each key, the feature that holds it.
    """

    def __init__(
        self,
        sample: Sequence[bytes],
        wanted: Wanted,
        announce: Callable[[str], None],
        beside: Collection[str],
    ) -> None:
        texts, kept = wanted.texts, wanted.kept
        examples = [from_any_example(payload) for payload in sample]
        if not (first := {name: value for values, _ in examples[::-1] for name, value in values.items()}):
            raise BadRecordError(_NOT_AN_EXAMPLE, "Give the files that hold the records")
        self.names = choose_available(texts, first) | choose_kept(kept, first)
        self._texts, self._kept = [field for field in texts if field.key in self.names], kept
        # Many targets in a row can have one sentence, so they are always parsed as lists. That is slower.
        self._target = self.names.get(texts[-1].key)
        self._feature_lists = {name for _, lists in examples for name in lists}
        self._kinds = {
            name: Kind.holding([_kind(values[name], name) for values, _ in examples if name in values])
            for name in self.names.values()
        }
        self._beside = [
            name for name in beside if _kind(first.get(name, b""), name).dtype in ("string", "bool")
        ]
        targets = (values.get(self._target or "") for values, _ in examples)
        if self._target and any(isinstance(target, list) and len(target) > 1 for target in targets):
            meaning = self._texts[-1].meaning_of_lists(self._target)
            announce(
                f"the lists in {self._target!r} are taken as {meaning}. If that is wrong, use tfpipe.read"
            )
        if guess := wanted.doubt(self.names, first):
            announce(guess)

    def __call__(self, examples: tf.Tensor, with_references: bool = False) -> dict[str, tf.Tensor]:
        """[n] strings → a tensor for each key. It fails on a record that `check` refuses."""
        with tf.name_scope("parse"):
            is_short = tf.reduce_all(tf.strings.length(examples) <= MAX_RECORD_BYTES)
            parsed = self._parse(asserted(examples, is_short, f"A record is bad: {over_the_limit()}."))
            records = {field.key: self._text(field, parsed) for field in self._texts}
            if with_references and self._target:
                records |= self._lists_beside(examples, parsed[self._target])
            return records | {field.key: self._kept_value(field, parsed) for field in self._kept}

    def check(self, payload: bytes) -> None:
        """Raises a `BadRecordError` that says why the graph cannot parse it, if it cannot."""
        if len(payload) > MAX_RECORD_BYTES:
            raise BadRecordError(over_the_limit(), "Split it")
        values, _ = from_any_example(payload)
        if not values:
            raise BadRecordError(_NOT_AN_EXAMPLE, "Copy the file again")
        for field in self._texts:
            field.read(values, self.names[field.key], lambda guess: None)
        for kept in self._kept:
            # The graph cannot tell a missing list from an empty one.
            if not self._kinds[name := self.names[kept.key]].is_list or kept.key == WEIGHT:
                kept.value(values, name)
        for name, usual in self._kinds.items():
            kind, may_be_list = _kind(values.get(name, []), name), usual.is_list or name == self._target
            if kind.dtype not in (usual.dtype, "bool") or (kind.is_list and not may_be_list):
                cause = f"its field {name!r} is {kind}, but {usual} in the first records"
                raise BadRecordError(cause, "Write it alike in all of them")

    def _parse(self, examples: tf.Tensor) -> dict[str, tf.Tensor]:
        features = {name: feature_for(kind) for name, kind in self._kinds.items()}
        if self._target:
            features[self._target] = feature_for(Kind("string", is_list=True))
        if not self._feature_lists:
            return tf.io.parse_example(examples, features)
        lists = {name: features.pop(name) for name in self._feature_lists & features.keys()}
        context, steps, _ = tf.io.parse_sequence_example(examples, features, lists)
        return context | steps

    def _text(self, field: Field, parsed: Mapping[str, tf.RaggedTensor]) -> tf.Tensor:
        """As `Field.read` makes it."""
        name = self.names[field.key]
        texts, is_present = parsed[name], True
        if isinstance(texts, tf.RaggedTensor):
            is_present = self._kinds[name].is_list | tf.reduce_all(texts.row_lengths() > 0)
            texts = join_items(texts, field, name)
        return asserted(
            texts, all_utf8(texts) & is_present, f"A record lacks {name!r}, or it is not valid UTF-8."
        )

    def _lists_beside(self, examples: tf.Tensor, targets: tf.RaggedTensor) -> dict[str, tf.RaggedTensor]:
        """Each is [n, (texts)]: the rest of a list of references, or what we ourselves write."""
        target = self._texts[-1]
        if target.meaning_of_lists(self.names[target.key]) == "references":
            return {ALTERNATIVES: references_in(targets)[:, 1:]}
        if self._target != target.key or not self._beside:
            return {}
        return tf.io.parse_example(examples, dict.fromkeys(self._beside, feature_for(Kind("string", True))))

    def _kept_value(self, field: KeptField, parsed: Mapping[str, tf.Tensor]) -> tf.Tensor:
        name = self.names[field.key]
        values = parsed[name].merge_dims(1, 2) if name in self._feature_lists else parsed[name]
        if isinstance(values, tf.RaggedTensor) and not self._kinds[name].is_list:  # It is a text as well.
            return tf.strings.reduce_join(values, 1, separator=" ")
        return as_weights(values, name) if field.key == WEIGHT else values


def join_items(items: tf.RaggedTensor, field: Field, name: str) -> tf.Tensor:
    """[n, (items)] or [n, (items), (words)] → [n]: the sentences joined, or the first of the references."""
    if field.meaning_of_lists(name) == "references":
        items = references_in(items)[:, :1]
    elif items.shape.rank == 3:
        items = tf.strings.reduce_join(items, 2, separator=" ")
    joined = tf.strings.unsorted_segment_join(items.values, items.value_rowids(), items.nrows(), field.joint)
    return tf.ensure_shape(joined, [None])


def references_in(items: tf.RaggedTensor) -> tf.RaggedTensor:
    """[n, (items)] or [n, (items), (words)] → [n, (references)], without the blank ones."""
    if items.shape.rank == 3:
        items = tf.strings.reduce_join(items, 2, separator=" ")
    return tf.ragged.boolean_mask(items, tf.strings.strip(items) != "")


def as_weights(values: tf.Tensor, name: str) -> tf.Tensor:
    """[n] numbers, or their texts → [n] float32. It fails on one that is negative or not finite."""
    if values.shape.rank != 1:
        raise BadRecordError(f"its weight, {name!r}, is a list", "Give each record one weight")
    weights = tf.strings.to_number(values) if values.dtype == tf.string else tf.cast(values, tf.float32)
    is_fine = tf.reduce_all(tf.math.is_finite(weights) & (weights >= 0))
    return asserted(weights, is_fine, f"A record's weight, {name!r}, is not a number from 0 up.")


def asserted(values: tf.Tensor, is_fine: tf.Tensor, message: str) -> tf.Tensor:
    with tf.control_dependencies([tf.debugging.Assert(is_fine, [message])]):
        return tf.identity(values)


def _kind(value: object, name: str) -> Kind:
    """Of a feature, or of a feature list, whose steps may be lists themselves."""
    if isinstance(value, list):
        return Kind.holding([Kind.of([]), *(_kind(step, name) for step in value)])
    return Kind.of(plain(value, name))


def all_utf8(texts: tf.Tensor) -> tf.Tensor:
    """[n] strings → whether all are valid UTF-8. In the graph, invalid text never raises.

    A regular expression tells, but costs a tenth of the whole pipeline. So it sees only the runs of blocks
    with a byte outside ASCII, and no character crosses the edge of such a run.
    """
    joined = tf.strings.reduce_join(texts, separator=" ")
    size = (tf.strings.length(joined) // _BLOCK_BYTES + 1) * _BLOCK_BYTES
    blocks = tf.reshape(tf.io.decode_raw(joined, tf.int64, fixed_length=size), [-1, _BLOCK_BYTES // 8])
    is_wide = tf.pad(tf.reduce_any(tf.bitwise.bitwise_and(blocks, _HIGH_BITS[0]) != 0, 1), [[1, 1]])
    edges = tf.reshape(tf.where(is_wide[1:] != is_wide[:-1]), [-1, 2]) * _BLOCK_BYTES  # [runs, 2]
    runs = tf.strings.substr(joined, edges[:, 0], edges[:, 1] - edges[:, 0])
    return tf.reduce_all(tf.strings.regex_full_match(runs, "(?s).*"))
