"""Temporary ids for each source's unknown words, for many records in a few operations."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfpipe.text.lexicon import Coded, numbers_of, pack, shapes_of
from tfpipe.text.vocab import Vocab, as_rows

_ROW = 2**32  # Above any word's number.


class Extended(NamedTuple):
    """Codes whose numbers are extended ids."""

    sources: tf.RaggedTensor  # [n, (tokens)]
    targets: tf.RaggedTensor  # [n, (tokens)]
    unknown: tf.RaggedTensor  # [n, (words)]: each source's unknown words, in the order of their ids


class PaddedPairs(NamedTuple):
    """`Extended` codes, cut and padded with zeros. A target may have ids that its cut source lacks."""

    sources: tf.Tensor  # [n, longest]
    source_lengths: tf.Tensor  # [n]
    targets: tf.Tensor  # [n, longest]
    target_lengths: tf.Tensor  # [n]
    unknown: tf.RaggedTensor | None = None


class ExtendedIds(NamedTuple):
    """Each is a vector for one text, and ragged for many."""

    source_ids: tf.Tensor
    target_ids: tf.Tensor | None
    oovs: tf.Tensor  # Each source's unknown words, in the order of their ids.


def extend_ids(vocab: Vocab, source_words: Any, target_words: Any = None) -> ExtendedIds:
    """Gives each source's unknown words the ids from `len(vocab)` up, and uses those in its target too.

    It is graph code. A target's unknown word that its source lacks is `[UNK]`.

    Example:
        ```python
        words = vocab.tokenize(sources), vocab.tokenize(targets)
        source_ids, target_ids, oovs = tfpipe.extend_ids(vocab, *words)
        vocab.decode(target_ids, oovs)
        ```

    Args:
        vocab: Gives the ids of the known words.
        source_words: The words of one text, or [n, (words)] of many. In a padded tensor, "" is padding.
        target_words: The same for the targets, if there are any.

    Returns:
        The source's ids, the target's ids or None, and each source's unknown words in the order of their ids.
        For many texts all three are ragged.
    """
    sources, is_one = as_rows(source_words, tf.string)
    targets = sources[:, :0] if target_words is None else as_rows(target_words, tf.string)[0]
    with tf.control_dependencies(
        [tf.debugging.assert_equal(sources.nrows(), targets.nrows(), "Give a target for each source.")]
    ):
        targets = tf.identity(targets)
    extended = extend_halves(vocab.lexicon.number(tf.concat([sources, targets], 0)), vocab)
    source_ids, target_ids = (codes.with_values(numbers_of(codes.values)) for codes in extended[:2])
    parts = [source_ids, None if target_words is None else target_ids, extended.unknown]
    return ExtendedIds(*(part.values if is_one and part is not None else part for part in parts))


def cut_and_pad(extended: Extended, limits: tuple[int, int]) -> PaddedPairs:
    parts = []
    for codes, limit in zip(extended[:2], limits, strict=True):
        lengths = tf.cast(tf.minimum(codes.row_lengths(), limit), tf.int32)
        longest = tf.maximum(tf.reduce_max(lengths), 0)  # The maximum of no rows is negative.
        parts += [tf.ensure_shape(codes.to_tensor(shape=[tf.size(lengths), longest]), [None, None]), lengths]
    return PaddedPairs._make([*parts, extended.unknown])


def renumbered(pairs: PaddedPairs, vocab: Vocab, first_words: Vocab) -> PaddedPairs:
    """Turns extended ids of `vocab` into those of a vocabulary that has only its `first_words`."""
    sources, targets, unknown = extend(_as_ragged(pairs.sources), _as_ragged(pairs.targets), first_words)
    if pairs.unknown is not None:
        numbers = unknown.values
        own = numbers + tf.gather(pairs.unknown.row_splits, unknown.value_rowids())  # Among `words`.
        words = tf.concat([vocab.ids_to_words(tf.range(len(vocab))), pairs.unknown.values], 0)
        pairs = pairs._replace(
            unknown=unknown.with_values(tf.gather(words, tf.where(numbers < len(vocab), numbers, own)))
        )
    return pairs._replace(
        sources=tf.reshape(sources.values, tf.shape(pairs.sources)),
        targets=tf.reshape(targets.values, tf.shape(pairs.targets)),
    )


def extend(sources: tf.RaggedTensor, targets: tf.RaggedTensor, vocab: Vocab) -> Extended:
    """Numbers each source's unknown words from `len(vocab)`, and uses those ids in its target too.

    It takes codes, and gives the unknown words as the numbers that they had.
    """
    with tf.name_scope("extend_ids"):
        source_at, source_rows, source_codes = _unknown_tokens(sources, vocab)  # [a, 1], [a], [a]
        target_at, target_rows, target_codes = _unknown_tokens(targets, vocab)  # [b, 1], [b], [b]
        in_sources = tf.size(source_rows)
        rows, codes = (
            tf.concat([source_rows, target_rows], 0),
            tf.concat([source_codes, target_codes], 0),
        )

        # `unique` numbers the (row, word) pairs by first appearance. So the sources' pairs come first, row
        # by row, and in the order that their ids must have.
        pairs, pair_ids = tf.unique(rows * _ROW + tf.cast(numbers_of(codes), tf.int64))  # [pairs], [a + b]
        num_copyable = tf.maximum(tf.reduce_max(pair_ids[:in_sources]), -1) + 1
        copyable = pairs[:num_copyable]
        row_splits = tf.searchsorted(copyable, tf.range(sources.nrows() + 1) * _ROW)  # [n + 1]

        rank_in_row = pair_ids - tf.gather(row_splits, rows)  # [a + b]
        codes = pack(
            tf.where(pair_ids < num_copyable, len(vocab) + rank_in_row, vocab.unk_id), shapes_of(codes)
        )
        return Extended(
            sources.with_values(tf.tensor_scatter_nd_update(sources.values, source_at, codes[:in_sources])),
            targets.with_values(tf.tensor_scatter_nd_update(targets.values, target_at, codes[in_sources:])),
            tf.RaggedTensor.from_row_splits(copyable % _ROW, tf.cast(row_splits, tf.int64), validate=False),
        )


def extend_halves(coded: Coded, vocab: Vocab) -> Extended:
    """The first half of the rows are sources, and the second their targets."""
    values, row_splits = coded.codes.values, coded.codes.row_splits
    half = tf.size(row_splits) // 2
    edge = row_splits[half]
    sources = tf.RaggedTensor.from_row_splits(values[:edge], row_splits[: half + 1], validate=False)
    targets = tf.RaggedTensor.from_row_splits(values[edge:], row_splits[half:] - edge, validate=False)
    extended = extend(sources, targets, vocab)
    words = tf.gather(coded.unknown_words, extended.unknown.values - len(vocab))
    return extended._replace(unknown=extended.unknown.with_values(words))


def _as_ragged(padded: tf.Tensor) -> tf.RaggedTensor:
    rows, width = tf.unstack(tf.shape(padded, tf.int64), 2)
    return tf.RaggedTensor.from_row_splits(
        tf.reshape(padded, [-1]), tf.range(rows + 1) * width, validate=False
    )


def _unknown_tokens(codes: tf.RaggedTensor, vocab: Vocab) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Their places among the values, their rows, and their codes."""
    at = tf.where(codes.values >= pack(len(vocab)))
    rows = tf.searchsorted(codes.row_splits[1:], at[:, 0], side="right", out_type=tf.int64)
    return at, rows, tf.gather_nd(codes.values, at)
