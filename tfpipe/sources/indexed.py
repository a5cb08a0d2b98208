"""The source that `read` and `load` give for texts: files of Examples, with an index."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from tfpipe.fields import Texts, kind_of
from tfpipe.formats.example import Schema
from tfpipe.formats.tfrecord import to_tfrecord
from tfpipe.sources.cache import cached, cached_by_content
from tfpipe.sources.example_files import ExampleFiles, LengthPrefixedFiles, TFRecordFiles, index_if_undamaged
from tfpipe.sources.records import Records
from tfpipe.sources.source import Source


class IndexedSource(Source):
    def __init__(self, files: ExampleFiles) -> None:
        self._files, self.alarms = files, [files.alarm]
        self.fields, self.kept = tuple(files.schema.names), tuple(files.schema.kinds)
        self.holds = kind_of(self.fields)

    def __len__(self) -> int:
        return len(self._files)

    def gather(self, numbers: tf.Tensor) -> Records:
        return self._files.gather(numbers)

    def record(self, number: int) -> Texts:
        return self._files.record(number)

    def cache_key(self) -> object:
        return self._files.cache_key()

    def for_scattered_reads(self) -> Source:
        if not isinstance(self._files, LengthPrefixedFiles):
            return self
        records = map(to_tfrecord, self)  # The fingerprint does not cover kept fields.
        copy = (
            cached_by_content(records) if self.kept else cached(("text", self.fingerprint), lambda: records)
        )
        return IndexedSource(own_files([copy], Schema.own(self._files.schema.kinds)))


def own_files(paths: Iterable[Path], schema: Schema) -> ExampleFiles:
    """TFRecord files that we wrote, and whose checksums have been compared."""
    return TFRecordFiles([index_if_undamaged(path) for path in paths], schema)
