"""From Examples to stored ids, in two steps, so that a vocabulary can be counted between them."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.core.groups import groups, in_parallel
from tfpipe.data.flat_store import Sizes, to_blocks
from tfpipe.data.source import record_hashes
from tfpipe.files.kept import Kind, Kinds
from tfpipe.pairs.spec import PAIRS
from tfpipe.text.extended_ids import extend_halves
from tfpipe.text.lexicon import Coded, numbers_of, pack, shapes_of
from tfpipe.text.marks import without_marks
from tfpipe.text.vocab import Vocab

_BYTES_AT_ONCE = 2**22  # With more, fewer chunks of text are new to their group, but memory grows.


class TokenGroup(NamedTuple):
    """A group of n records, as codes whose numbers are places in a list of its own."""

    words: npt.NDArray[np.uint8]  # That list, joined by spaces.
    counts: npt.NDArray[np.int64]  # Of each word.
    codes: npt.NDArray[np.int32]  # Of the articles, and then of the abstracts.
    row_splits: npt.NDArray[np.int64]  # [2n + 1]
    hashes: npt.NDArray[np.uint8]  # [n, ...]: what `Source.fingerprint` digests.

    def word_counts(self) -> dict[bytes, int]:
        counted = zip(self.words.tobytes().split(), self.counts.tolist(), strict=True)
        return {word: count for word, count in counted if count}


def tokenize(examples: Iterable[bytes], fast_vocab: Vocab, kept: Kinds) -> Iterator[TokenGroup]:
    """Takes serialised Examples of our own. `fast_vocab` only makes its own words faster to find."""
    traced = _tokenizing(fast_vocab, tuple(kept.items()))
    return in_parallel(
        lambda group: TokenGroup._make(part.numpy() for part in traced(tf.constant(group))),
        groups(examples, _BYTES_AT_ONCE),
    )


@lru_cache(maxsize=1)  # Each shard would trace it again.
def _tokenizing(fast_vocab: Vocab, kinds: tuple[tuple[str, Kind], ...]) -> Callable[[tf.Tensor], Any]:
    kept = dict(kinds)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def in_graph(examples: tf.Tensor) -> TokenGroup:
        records = PAIRS.stored(kept).parse(examples)
        articles, size = records["article"], 2 * tf.size(examples)
        # An article keeps its `<s>` marks, but is counted without them. So one with marks is coded twice.
        unmarked = without_marks(articles)
        has_marks = tf.strings.length(unmarked) < tf.strings.length(articles)
        texts = tf.concat([articles, without_marks(records["abstract"]), unmarked[has_marks]], 0)
        codes, unknown_words = fast_vocab.lexicon.encode(texts, with_shapes=True)
        words = tf.concat([fast_vocab.ids_to_words(tf.range(len(fast_vocab))), unknown_words], 0)

        def count(codes: tf.RaggedTensor) -> tf.Tensor:
            return tf.raw_ops.Bincount(
                arr=numbers_of(codes.values), size=tf.size(words), weights=tf.zeros([0], tf.int64)
            )

        occurrences = count(codes)
        counts = occurrences - count(tf.gather(codes, tf.where(has_marks)[:, 0]))
        places = tf.cumsum(tf.cast(occurrences > 0, tf.int32), exclusive=True)
        values = codes.values[: codes.row_splits[size]]
        return TokenGroup(
            tf.io.decode_raw(tf.strings.reduce_join(words[occurrences > 0], separator=" "), tf.uint8),
            counts[occurrences > 0],
            pack(tf.gather(places, numbers_of(values)), shapes_of(values)),
            codes.row_splits[: size + 1],
            record_hashes(records, kept),
        )

    return in_graph.get_concrete_function()


def stored_blocks(
    tokenised: Iterable[TokenGroup], vocab: Vocab, kept: Iterable[bytes] | None = None
) -> Iterator[tuple[bytes, Sizes]]:
    """What `store_content` takes. `kept` has an Example of each record's kept fields."""

    def encode(job: tuple[TokenGroup, list[bytes]]) -> tuple[bytes, Sizes]:
        group, fields = job
        articles, abstracts, unknown = traced(
            *map(tf.constant, (group.words.tobytes(), group.codes, group.row_splits))
        )
        return to_blocks(list(zip(_rows(articles), _rows(abstracts), unknown.numpy(), fields, strict=True)))

    traced, fields = _numbering(vocab), iter(kept or itertools.repeat(b""))
    return in_parallel(
        encode, ((group, list(itertools.islice(fields, len(group.hashes)))) for group in tokenised)
    )


@lru_cache(maxsize=1)
def _numbering(vocab: Vocab) -> Callable[..., tuple[Any, ...]]:
    specs = tf.TensorSpec([], tf.string), tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.int64)

    @tf.function(input_signature=specs, autograph=False)
    def in_graph(words: tf.Tensor, codes: tf.Tensor, row_splits: tf.Tensor) -> tuple[Any, ...]:
        listed = vocab.lexicon.number(tf.strings.split(words[None]))
        codes = tf.gather(listed.codes.values, numbers_of(codes)) + shapes_of(codes)
        coded = Coded(
            tf.RaggedTensor.from_row_splits(codes, row_splits, validate=False), listed.unknown_words
        )
        articles, abstracts, unknown = extend_halves(coded, vocab)
        joined = tf.strings.unsorted_segment_join(
            unknown.values, unknown.value_rowids(), unknown.nrows(), " "
        )
        return articles, abstracts, joined

    return in_graph.get_concrete_function()


def _rows(codes: tf.RaggedTensor) -> list[bytes]:
    content = codes.values.numpy().astype("<i4").tobytes()
    return [content[start:end] for start, end in itertools.pairwise((4 * codes.row_splits.numpy()).tolist())]
