"""From texts to codes: one int32 for each token, which holds a number for its word, and its shape.

A known word's number is its id. An unknown word's is above the ids, and the same wherever the word occurs.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import tensorflow as tf

from tfpipe.text.shapes import shapes
from tfpipe.text.tokenizers.tokenizer import Tokenizer, split_at_spaces

SHAPE_BITS = 3

_OTHER = -1  # A chunk that is not in the table.


class Coded(NamedTuple):
    """The codes of n texts."""

    codes: tf.RaggedTensor  # [n, (tokens)]
    unknown_words: tf.Tensor  # What the numbers above the ids stand for.


def pack(numbers: tf.Tensor | int, shapes: tf.Tensor | int = 0) -> tf.Tensor:
    return numbers * 2**SHAPE_BITS + shapes


def numbers_of(codes: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.right_shift(codes, SHAPE_BITS)


def shapes_of(codes: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.bitwise_and(codes, 2**SHAPE_BITS - 1)


class Lexicon:
    """A tokenizer with some `words`, whose ids start at `first_id`.

    Most chunks of text are a known word, perhaps with a capital. One lookup codes those, and only the
    others meet the tokenizer's rules.
    """

    def __init__(self, tokenizer: Tokenizer, words: Sequence[str], first_id: int, unk_id: int) -> None:
        self._tokenizer, self._words = tokenizer, words
        self.size, self._unk_id = first_id + len(words), unk_id
        with tf.init_scope():  # The first use may be inside a traced function.
            self.ids = _table(tf.constant(words, tf.string), tf.range(first_id, self.size), unk_id)

    def encode(self, texts: tf.Tensor, needed: int | None = None, with_shapes: bool = False) -> Coded:
        """Codes [n] texts. After the first `needed` of a row, codes mean nothing."""
        tokenizer = self._tokenizer
        if not (tokenizer.has_slow_rules or (tokenizer.has_chunks and with_shapes)):
            return self._by_rule(texts, needed, with_shapes)
        # Rare gaps may wait for the rules, unless chunks are counted.
        chunks = tokenizer.chunks(texts, needed) if needed else split_at_spaces(texts)
        codes = self.common_chunks.lookup(chunks.values)  # [chunks]
        if needed and tokenizer.leaves_a_rest:  # Any code will do for it, and spare it the rules.
            rests = tf.boolean_mask(chunks.row_splits[1:], chunks.row_lengths() > needed) - 1
            codes = tf.tensor_scatter_nd_update(codes, rests[:, None], tf.zeros_like(rests, tf.int32))
        at = tf.where(codes == _OTHER)  # [others, 1]
        distinct, which = tf.unique(tf.gather_nd(chunks.values, at))
        others = self._by_rule(distinct, needed, with_shapes)
        return others._replace(codes=_spliced(chunks.with_values(codes), at, tf.gather(others.codes, which)))

    def number(self, words: tf.RaggedTensor) -> Coded:
        """Codes words that are already split, without their shapes."""
        ids = self.ids.lookup(words.values)
        at = tf.where(ids == self._unk_id)
        unknown_words, which = tf.unique(tf.gather_nd(words.values, at))
        numbers = tf.tensor_scatter_nd_update(ids, at, self.size + which)
        return Coded(words.with_values(pack(numbers)), unknown_words)

    @property
    def tables(self) -> list[tf.lookup.StaticHashTable]:
        return [self.ids, self.common_chunks] if self._tokenizer.has_chunks else [self.ids]

    @cached_property
    def common_chunks(self) -> tf.lookup.StaticHashTable:
        """The rules themselves fill it, so it cannot differ from them."""
        with tf.init_scope():
            forms = [*dict.fromkeys([*self._words, *map(str.capitalize, self._words)])]
            codes = self._by_rule(tf.constant(forms, tf.string), None, True).codes
            first = tf.gather(tf.pad(codes.values, [[0, 1]]), codes.row_starts())
            is_common = (codes.row_lengths() == 1) & (numbers_of(first) < self.size)
            return _table(tf.constant(forms, tf.string)[is_common], first[is_common], _OTHER)

    def _by_rule(self, chunks: tf.Tensor, needed: int | None, with_shapes: bool) -> Coded:
        coded = self.number(self._tokenizer.split(chunks, needed))
        if not with_shapes:
            return coded
        written = self._tokenizer.as_written(chunks, needed)
        # In rare text, such as invalid UTF-8, the two differ in length. That must not shift other chunks.
        starts, rows = written.row_starts(), coded.codes.value_rowids()
        at = tf.ragged.range(starts, starts + coded.codes.row_lengths()).values
        at = tf.where(at < tf.gather(written.row_limits(), rows), at + 1, 0)
        found = tf.gather(tf.pad(shapes(written.values), [[1, 0]]), at)
        return coded._replace(codes=coded.codes.with_values(coded.codes.values + found))


def _spliced(codes: tf.RaggedTensor, at: tf.Tensor, replacements: tf.RaggedTensor) -> tf.RaggedTensor:
    """[n, (codes)], in which the values `at` [m, 1] places give way to the [m, (codes)] replacements."""
    extra = replacements.row_lengths() - 1  # [m]
    added = tf.pad(tf.cumsum(extra), [[1, 0]])  # [m + 1]
    size, starts = tf.size(codes.values, tf.int64), at[:, 0] + added[:-1]
    # Reading goes on by one, but leaps out to each replacement and back.
    leaps = size + replacements.row_starts() - at[:, 0]
    steps = tf.tensor_scatter_nd_add(
        tf.ones([size + added[-1] + 1], tf.int32),
        tf.concat([[0], starts, starts + extra + 1], 0)[:, None],
        tf.cast(tf.concat([[-1], leaps, -leaps - extra], 0), tf.int32),
    )
    values = tf.gather(tf.concat([codes.values, replacements.values], 0), tf.cumsum(steps)[:-1])
    row_splits = codes.row_splits + tf.gather(added, tf.searchsorted(at[:, 0], codes.row_splits))
    return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)


def _table(keys: tf.Tensor, values: tf.Tensor, default: int) -> tf.lookup.StaticHashTable:
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)
