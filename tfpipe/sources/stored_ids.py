"""Articles and abstracts as codes in a flat store, so that an epoch needs no string work.

A record has four parts: the codes of its whole article and of its abstract, the article's unknown words, and
its kept fields. Extended ids go by first appearance, so they hold wherever the article is cut, except that an
abstract's id for a word that the article then lacks must become `[UNK]`.
"""

from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from tfpipe.formats.example import Schema, to_example
from tfpipe.progress import Progress
from tfpipe.sources.cache import DELETE_IT, cached
from tfpipe.sources.flat_store import FlatStore, Sizes, store_content
from tfpipe.sources.records import Records
from tfpipe.sources.source import Source
from tfpipe.sources.token_groups import stored_blocks, tokenize
from tfpipe.text.extended_ids import PaddedPairs, renumbered
from tfpipe.text.tokenizers.tokenizer import split_at_spaces
from tfpipe.text.vocab import Vocab

_PARTS = 4
_PREFIX = "stored/"  # Of the keys of `PaddedPairs` among a record's fields.


class StoredIds:
    """The codes of some records under `vocab`, with the `kept` fields."""

    def __init__(self, path: Path, records: int, vocab: Vocab, kept: Schema, salt: int, fix: str) -> None:
        self.store, self.vocab, self.kept = FlatStore(path, records, _PARTS, fix, salt), vocab, kept

    def rejection_reason(self, vocab: Vocab) -> str | None:
        """What keeps them from serving `vocab`."""
        if vocab.splitter.identity != self.vocab.splitter.identity:
            return "another tokenizer"
        if vocab.convention != self.vocab.convention:
            return "another convention"
        return None if vocab.words == self.vocab.words[: len(vocab.words)] else "another vocabulary"


class StoredPairs(Source):
    """Gives `PaddedPairs` for a `vocab` that the ids serve, cut to the two `limits`.

    With `texts`, which are the same records, it gives those too, and the unknown words.
    """

    holds = "summaries"

    def __init__(self, ids: StoredIds, vocab: Vocab, limits: tuple[int, int], texts: Source | None) -> None:
        self._ids, self._vocab, self._limits, self._texts = ids, vocab, limits, texts
        self.kept, self.alarms = tuple(ids.kept.kinds), [ids.store.alarm, *(texts.alarms if texts else ())]
        self.knows_lengths = texts is None  # Text is fast to read only in runs, so it cannot be sorted first.

    def __len__(self) -> int:
        return len(self._ids.store)

    def gather(self, numbers: tf.Tensor) -> Records:
        store, stored_vocab = self._ids.store, self._ids.vocab
        with tf.name_scope("unpack"):
            article, abstract, unknown, kept = store.locate(numbers)
            lengths = article.lengths(self._limits[0]), abstract.lengths(self._limits[1])
            articles, abstracts = store.padded([article, abstract], lengths)
            pairs = PaddedPairs(articles, lengths[0], abstracts, lengths[1])
            if self._texts:
                pairs = pairs._replace(unknown=split_at_spaces(store.strings(unknown)))
        if len(self._vocab) < len(stored_vocab):
            pairs = renumbered(pairs, stored_vocab, self._vocab)
        fields = {_PREFIX + name: value for name, value in pairs._asdict().items() if value is not None}
        if self._texts:
            return fields | self._texts.gather(numbers)
        return fields | (self._ids.kept.parse(store.strings(kept)) if self.kept else {})

    def lengths(self, numbers: tf.Tensor) -> Records:
        article, abstract, *_ = self._ids.store.locate(numbers)
        return {"article": article.lengths(self._limits[0]), "abstract": abstract.lengths(self._limits[1])}


def stored_pairs_in(records: Records) -> PaddedPairs | None:
    """Returns the stored ids among `records`, or None unless `StoredPairs` gave them."""
    pairs = PaddedPairs(*(records.get(_PREFIX + name) for name in PaddedPairs._fields))
    return None if pairs.articles is None else pairs


def cached_ids(source: Source, vocab: Vocab) -> StoredIds:
    """Stores the ids of a source that `prepare` did not write, in the cache."""

    def pieces() -> Iterator[tuple[bytes, Sizes]]:
        with Progress(f"Encoding {source.name}", len(source)) as progress:
            done = 0
            for blocks, sizes in stored_blocks(tokenize(map(to_example, source), vocab, {}), vocab):
                yield blocks, sizes
                progress.update(done := done + len(sizes))

    path = cached(("codes", source.fingerprint, vocab.fingerprint), lambda: store_content(pieces()))
    return StoredIds(path, len(source), vocab, Schema({}), 0, DELETE_IT)
