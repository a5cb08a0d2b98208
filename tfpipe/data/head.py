"""A sample of a stream, for those who need to count or measure records before training."""

from collections.abc import Iterator

import tensorflow as tf

from tfpipe.data.records import Records, as_dicts, count_records
from tfpipe.data.source import Source
from tfpipe.data.stream import CHUNK_RECORDS, Epoch, Stream
from tfpipe.files.fields import Texts


class Head(Source):
    """The first records of a stream's shuffled pass, in memory. `is_whole` is whether it has no more."""

    def __init__(self, stream: Stream, most_records: int, most_bytes: int) -> None:
        self._follow(stream)
        self.is_endless, self.is_whole = False, True
        chunks, count, size = [], 0, 0
        for chunk in stream.scanned(dict, Epoch(shuffle=True, with_references=True)):
            if count >= most_records or size >= most_bytes:
                self.is_whole = False
                break
            chunks.append(chunk)
            count += int(count_records(chunk))
            texts = (chunk[name] for name in stream.fields if chunk[name].dtype == tf.string)
            size += sum(int(tf.reduce_sum(tf.strings.length(values))) for values in texts)
        self.is_whole &= count <= most_records
        self._count = min(count, most_records)
        self._columns = {name: tf.concat([chunk[name] for chunk in chunks], 0) for name in chunks[0]}

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Texts]:
        return (
            record
            for start in range(0, self._count, CHUNK_RECORDS)
            for record in self._records(start, CHUNK_RECORDS)
        )

    def record(self, number: int) -> Texts:
        return next(self._records(number, 1))

    def gather(self, numbers: tf.Tensor) -> Records:
        return {name: tf.gather(self._columns[name], numbers) for name in self.fields}

    def _records(self, start: int, most: int) -> Iterator[Texts]:
        """With their further references, which the graph does not need."""
        rows = slice(start, min(start + most, self._count))
        return as_dicts(
            {name: column[rows] for name, column in self._columns.items()}, self.spec.lists_beside
        )
