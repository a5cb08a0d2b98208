"""A sample of a stream, for those who need to count or measure records before training."""

from collections.abc import Iterator

import tensorflow as tf

from tfpipe.fields import Texts
from tfpipe.sources.records import Records, count_records
from tfpipe.sources.source import Source
from tfpipe.sources.stream import Epoch, Stream


class Head(Source):
    """The first records of a stream's shuffled pass, in memory. `is_whole` is whether it has no more."""

    def __init__(self, stream: Stream, most_records: int, most_bytes: int) -> None:
        self._derive_from(stream)
        self.is_endless, self.is_whole = False, True
        chunks, count, size = [], 0, 0
        for chunk in stream.scanned(dict, Epoch(shuffle=True)):
            if count >= most_records or size >= most_bytes:
                self.is_whole = False
                break
            chunks.append(chunk)
            count += int(count_records(chunk))
            texts = (values for values in chunk.values() if values.dtype == tf.string)
            size += sum(int(tf.reduce_sum(tf.strings.length(values))) for values in texts)
        self.is_whole &= count <= most_records
        self._count = min(count, most_records)
        self._columns = {name: tf.concat([chunk[name] for chunk in chunks], 0) for name in stream.fields}

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Texts]:
        return Stream.__iter__(self)

    def gather(self, numbers: tf.Tensor) -> Records:
        return {name: tf.gather(column, numbers) for name, column in self._columns.items()}
