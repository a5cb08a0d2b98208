"""Records as ids, so that an epoch needs no string work.

Texts are stored whole, as int32. An unknown word gets a number above the vocabulary's, which is the same
wherever it occurs in its record. So the numbers stand in for the words, and give the extended ids for any
length, and for any shorter cut of the vocabulary.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfpipe.fields import Texts
from tfpipe.formats.example import Schema
from tfpipe.formats.tfrecord import to_tfrecord
from tfpipe.progress import Progress
from tfpipe.sources.cache import cached
from tfpipe.sources.example_files import ExampleFiles
from tfpipe.sources.indexed import IndexedSource, own_files
from tfpipe.sources.source import Source
from tfpipe.text.counting import map_groups
from tfpipe.text.marks import without_marks
from tfpipe.text.vocab import Vocab

ID_FIELDS = {"article_ids": "article_ids", "abstract_ids": "abstract_ids"}


class StoredIds:
    """The ids of a source's records under `vocab`."""

    def __init__(self, vocab: Vocab, files: list[Path]) -> None:
        self._vocab, self._files = vocab, files

    @cached_property
    def source(self) -> Source:
        return IndexedSource(own_files(self._files, Schema(ID_FIELDS)))

    def obstacle(self, vocab: Vocab) -> str | None:
        """What keeps them from serving `vocab`."""
        if vocab.splitter.identity != self._vocab.splitter.identity:
            return "another tokenizer"
        if vocab.convention != self._vocab.convention:
            return "another convention"
        return None if vocab.words == self._vocab.words[: len(vocab.words)] else "another vocabulary"


class PreparedSource(IndexedSource):
    """A split of a prepared folder. `stored_ids` are the same records, encoded beforehand."""

    def __init__(self, files: ExampleFiles, stored_ids: StoredIds | None) -> None:
        super().__init__(files)
        self.stored_ids = stored_ids


def stored_ids_of(records: object) -> StoredIds | None:
    return records.stored_ids if isinstance(records, PreparedSource) else None


def id_records(records: Iterable[Texts], vocab: Vocab) -> Iterator[bytes]:
    """Framed for a TFRecord file."""

    def encode(group: list[Texts]) -> list[bytes]:
        articles, abstracts = (
            tf.constant([record[key] for record in group]) for key in ("article", "abstract")
        )
        words = vocab.splitter.split(tf.concat([articles, without_marks(abstracts)], 0))  # [2n, (words)]
        ids = np.array(vocab.words_to_ids(words.values), "<i4")
        is_unknown = ids == vocab.unk_id
        ids[is_unknown] = len(vocab) + tf.unique(tf.gather(words.values, np.flatnonzero(is_unknown))).idx
        rows = [row.tobytes() for row in np.split(ids, words.row_splits[1:-1].numpy())]
        pairs = zip(rows[: len(group)], rows[len(group) :], strict=True)
        return [to_tfrecord(dict(zip(ID_FIELDS, pair, strict=True))) for pair in pairs]

    return (record for framed in map_groups(encode, records) for record in framed)


def cached_ids(source: Source, vocab: Vocab) -> StoredIds:
    """For a source that `prepare` did not write."""

    def records() -> Iterator[bytes]:
        with Progress(f"Encoding {source.name}", len(source)) as progress:
            for done, record in enumerate(id_records(source, vocab), 1):
                yield record
                progress.update(done)

    return StoredIds(vocab, [cached(("ids", source.fingerprint, vocab.fingerprint), records)])
