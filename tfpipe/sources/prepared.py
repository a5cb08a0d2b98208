"""A split of a prepared folder: text in shards, and the same records as stored ids."""

from collections.abc import Callable, Sequence
from functools import cached_property

import tensorflow as tf

from tfpipe.fields import Texts
from tfpipe.formats.example import Schema
from tfpipe.sources.alarms import Alarm
from tfpipe.sources.example_files import IndexedFile, TFRecordFiles
from tfpipe.sources.records import Records
from tfpipe.sources.source import Source
from tfpipe.sources.stored_ids import StoredIds


class PreparedSource(Source):
    """The manifest knows its size and fingerprint, so `shards` is called only if the text is wanted."""

    holds = "summaries"

    def __init__(
        self,
        shards: Callable[[], Sequence[IndexedFile]],
        schema: Schema,
        records: int,
        fingerprint: str,
        checksums: Sequence[str],
        stored_ids: StoredIds,
    ) -> None:
        self._shards, self._schema, self._records = shards, schema, records
        self.fields, self.kept = tuple(schema.names), tuple(schema.kinds)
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
    def _files(self) -> TFRecordFiles:
        with tf.init_scope():  # The first use may be inside a traced function.
            return TFRecordFiles(self._shards(), self._schema)


def stored_ids_of(records: object) -> StoredIds | None:
    return records.stored_ids if isinstance(records, PreparedSource) else None
