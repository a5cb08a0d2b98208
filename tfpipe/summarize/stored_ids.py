"""Articles and abstracts as codes in a flat store, so that an epoch needs no string work.

A record has four parts: the codes of its whole article and of its abstract, the article's unknown words, and
its kept fields. Extended ids go by first appearance, so they hold wherever the article is cut, except that an
abstract's id for a word that the article then lacks must become `[UNK]`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import tensorflow as tf

from tfpipe.core.progress import Progress
from tfpipe.data.alarms import Alarm
from tfpipe.data.example_files import ExampleFiles, IndexedFile
from tfpipe.data.flat_store import FlatStore, Sizes
from tfpipe.data.records import Records
from tfpipe.data.source import Source
from tfpipe.data.spec import RecordSpec
from tfpipe.files.example import to_example
from tfpipe.files.fields import Texts
from tfpipe.files.kept import Kinds
from tfpipe.summarize.token_groups import stored_blocks, tokenize
from tfpipe.text.extended_ids import PaddedPairs, renumbered
from tfpipe.text.tokenizers.tokenizer import split_at_spaces
from tfpipe.text.vocab import Vocab

PARTS = 4
_PREFIX = "stored/"  # Of the keys of `PaddedPairs` among a record's fields.


class StoredIds(NamedTuple):
    """The codes of some records under `vocab`, with the `kept` fields."""

    store: FlatStore
    vocab: Vocab
    kept: Kinds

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

    def __init__(
        self, ids: StoredIds, vocab: Vocab, limits: tuple[int, int], max_target: int, texts: Source | None
    ) -> None:
        self._ids, self._vocab, self._limits, self._texts = ids, vocab, limits, texts
        self._max_target, self.spec = max_target, RecordSpec("rows", is_opaque=True).stored(ids.kept)
        self.alarms = [ids.store.alarm, *(texts.alarms if texts else ())]
        if texts is None:  # Text is fast to read only in runs, so it cannot be sorted first.
            self.length_ports = ("enc_lens", "dec_lens")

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
        return fields | (self.spec.parse(store.strings(kept)) if self.kept else {})

    def lengths(self, numbers: tf.Tensor) -> Records:
        article, abstract, *_ = self._ids.store.locate(numbers)
        words = abstract.lengths(self._limits[1])
        return {
            "enc_lens": article.lengths(self._limits[0]),
            "dec_lens": tf.minimum(words + 1, self._max_target),
        }


def stored_pairs_in(records: Records) -> PaddedPairs | None:
    """Returns the stored ids among `records`, or None unless `StoredPairs` gave them."""
    pairs = PaddedPairs(*(records.get(_PREFIX + name) for name in PaddedPairs._fields))
    return None if pairs.sources is None else pairs


def cached_ids(source: Source, vocab: Vocab) -> StoredIds:
    """Stores the ids of a source that `prepare` did not write, in the cache."""

    def pieces() -> Iterator[tuple[bytes, Sizes]]:
        with Progress(f"Encoding {source.name}", len(source)) as progress:
            done = 0
            for blocks, sizes in stored_blocks(tokenize(map(to_example, source), vocab, {}), vocab):
                yield blocks, sizes
                progress.update(done := done + len(sizes))

    store, _ = FlatStore.cached(("codes", source.fingerprint, vocab.fingerprint), pieces(), PARTS)
    return StoredIds(store, vocab, {})


class PreparedSource(Source):
    """A split of a prepared folder. `shards` is called only if its text is wanted."""

    def __init__(
        self,
        shards: Callable[[], Sequence[IndexedFile]],
        spec: RecordSpec,
        records: int,
        fingerprint: str,
        checksums: Sequence[str],
        stored_ids: StoredIds,
    ) -> None:
        self._shards, self.spec, self._records = shards, spec, records
        self.fingerprint, self.stored_ids, self._checksums = fingerprint, stored_ids, checksums

    def __len__(self) -> int:
        return self._records

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._files.gather(numbers)

    def record(self, number: int) -> Texts:
        return self._files.record(number)

    def cache_key(self) -> object:
        return self._checksums

    @cached_property
    def alarms(self) -> Sequence[Alarm]:  # type: ignore[override]
        return [self._files.alarm]

    @cached_property
    def _files(self) -> ExampleFiles:
        with tf.init_scope():  # The first use may be inside a traced function.
            return ExampleFiles(self._shards(), self.spec)
