"""TFRecord files as a stream, on any file system that `tf.io.gfile` opens."""

import hashlib
import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import tensorflow as tf

from tfpipe.core.errors import ConfigError, DataError, DataWarning
from tfpipe.data.alarms import Alarm
from tfpipe.data.example_parser import ExampleParser
from tfpipe.data.records import Records, count_records, no_records, specs_of
from tfpipe.data.seeds import key, permute
from tfpipe.data.shard_files import Shard, find_shards, is_whole, starts_as_before
from tfpipe.data.spec import RecordSpec
from tfpipe.data.stream import CHUNK_RECORDS, Epoch, Stream
from tfpipe.files.example import from_any_example
from tfpipe.files.fields import BadRecordError, Field
from tfpipe.files.kept import WEIGHT
from tfpipe.files.tfrecord import FRAMING_BYTES
from tfpipe.files.wanted import Wanted, require_no_better, sampled_files

OPEN_FILES = 8  # They take turns, a chunk each. It decides the order, so it cannot follow the machine.

_SAMPLED_RECORDS = 100
_ERROR, _END = np.int64(-1), np.int64(-2)
_BUFFER_BYTES = 2**16
_MEND = "Mend it. Or try tfpipe.read or `tfpipe prepare`, which widen types and can skip records."
_FAULT = (
    ": it is damaged or cut short, was changed, or a record's fields differ from the first records'. "
    "Copy the file again. To find the record, run `tfpipe cat` on it."
)

_Placed = tuple[Shard, int, int, bytes]  # A record's file, number, byte and payload.
_Read = tuple[tf.Tensor, tf.Tensor]  # The bytes and the records of a file so far.


class ShardStream(Stream):
    """TFRecord files as a stream. Only the first few records are read now; other faults show later."""

    def __init__(
        self,
        patterns: Sequence[str],
        wanted: Wanted,
        spec: RecordSpec,
        compression: str | None = None,
        may_mix_splits: bool = False,
    ) -> None:
        self.name = patterns[0] + (f" and {len(patterns) - 1:,} more" if len(patterns) > 1 else "")
        self._shards, self._compression = find_shards(patterns, may_mix_splits), compression
        sample = list(itertools.islice(self._records(self._shards), _SAMPLED_RECORDS))
        if not sample:
            raise DataError(self.name, "it has no records", "Check that it was written in full.")
        first, guesses = sample[0][0].path, dict[str, None]()
        try:
            self._parser = ExampleParser([payload for *_, payload in sample], wanted, guesses.setdefault)
        except BadRecordError as bad:
            raise DataError(first, bad.cause, bad.fix_for_all) from None
        self._check(sample)
        self._require_no_better_fields(wanted.texts)
        tensors = specs_of(self._parser(tf.constant([sample[0][-1]])))
        self.spec = spec.with_tensors(tensors, (field.key for field in wanted.kept))
        for guess in guesses:
            warnings.warn(f"{first}: {guess}.", DataWarning, stacklevel=3)
        self._damage = Alarm(self._diagnose)
        self.alarms = [self._damage]

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        if len(self._shards) < epoch.shards:
            raise ConfigError(
                f'{len(self._shards)} files are too few for {epoch.shards} ranks. Use sharding="batch".'
            )
        own = [
            (number, it.path, it.size, it.gzip_size, it.head_digest, self._compression_of(it), it.promised)
            for number, it in enumerate(self._shards)
        ]
        own = own[epoch.shard :: epoch.shards]
        order = tf.range(len(own), dtype=tf.int64)
        if epoch.shuffle:
            order = permute(order, tf.zeros_like(order) + len(own), key(epoch.key)[None])
        files = tuple(tf.gather(np.array(column), order) for column in zip(*own, strict=True))
        return tf.data.Dataset.from_tensor_slices(files).interleave(
            lambda *file: self._read_file(epoch.with_references, *file),
            cycle_length=OPEN_FILES if epoch.shuffle else 1,
            name="read",
        )

    @property
    def fingerprint(self) -> str:
        """A digest of each file's size and last checksum. Files may move, if their order stays."""
        read = {
            key: name for key, name in self._parser.names.items() if key == WEIGHT or key not in self.kept
        }
        content = [(shard.size, shard.tail) for shard in self._shards], read, OPEN_FILES, CHUNK_RECORDS
        digest = hashlib.sha256(repr(content).encode()).hexdigest()[:16]
        return f"{len(self._shards):,} files with digest {digest}"

    def _read_file(
        self,
        with_references: bool,
        number: tf.Tensor,
        path: tf.Tensor,
        size: tf.Tensor,
        gzip_size: tf.Tensor,
        head_digest: tf.Tensor,
        compression: tf.Tensor,
        promised: tf.Tensor,
    ) -> tf.data.Dataset:
        """Each file has a thread, which reads, unpacks and parses a chunk ahead."""
        is_same = starts_as_before(path, size, head_digest)

        def parse(examples: tf.Tensor) -> tuple[Records, tf.Tensor]:
            sizes = tf.cast(tf.strings.length(examples), tf.int64) + FRAMING_BYTES
            return self._parser(examples, with_references), tf.reduce_sum(sizes)

        def check(before: _Read, chunk: tuple[Records, tf.Tensor]) -> tuple[_Read, Records]:
            (read, count), (records, mark) = before, chunk  # The mark is its bytes, or else what it marks.
            has_all = is_whole(compression, size, gzip_size, read) & ((promised < 0) | (promised == count))
            is_fine = is_same & ((mark >= 0) | ((mark == _END) & has_all))
            with tf.control_dependencies([self._damage.unless(is_fine, path + _FAULT, number)]):
                return (read + mark, count + tf.cast(count_records(records), tf.int64)), records

        chunks = tf.data.TFRecordDataset(path, compression, _BUFFER_BYTES).batch(CHUNK_RECORDS).map(parse)
        # TensorFlow's error would name no file, and tf.data can only drop it. So chunks take turns with
        # marks, and every other element is used: after a drop, that is a mark.
        nothing = no_records(chunks.element_spec[0])
        errors, end = (tf.data.Dataset.from_tensors((nothing, mark)) for mark in (_ERROR, _END))
        turns = tf.data.Dataset.choose_from_datasets(
            [chunks, errors.repeat()], tf.data.Dataset.range(2).repeat()
        )
        marked = turns.ignore_errors().shard(2, 0).concatenate(end)
        return marked.scan((np.int64(0), np.int64(0)), check).prefetch(1)

    def _compression_of(self, shard: Shard) -> str:
        """If it is no TFRecord, reading it as plain will say so."""
        return (shard.compression or "") if self._compression is None else self._compression

    def _require_no_better_fields(self, texts: Sequence[Field]) -> None:
        """Titles were chosen if the first records have nothing better, but those of other files may."""
        if not any(field.is_last_resort(self._parser.names.get(field.key, "")) for field in texts):
            return
        for shard in sampled_files(self._shards):
            sample = []
            with suppress(DataError):  # Damage is reported when it is reached.
                sample = list(itertools.islice(shard.records(self._compression), _SAMPLED_RECORDS))
            for number, byte, payload in sample:
                try:
                    require_no_better(texts, self._parser.names, from_any_example(payload)[0])
                except BadRecordError as bad:
                    raise shard.error(bad.cause, bad.fix_for_all, number, byte) from None

    def _records(self, shards: Iterable[Shard]) -> Iterator[_Placed]:
        return ((shard, *record) for shard in shards for record in shard.records(self._compression))

    def _check(self, records: Iterable[_Placed]) -> None:
        for shard, number, byte, payload in records:
            try:
                self._parser.check(payload)
            except BadRecordError as bad:
                raise shard.error(bad.cause, _MEND, number, byte) from None

    def _diagnose(self, number: int) -> DataError:
        """Reads the file again, in Python, to name the record."""
        try:
            now = Shard.open(self._shards[number].path)._replace(promised=self._shards[number].promised)
            self._check(self._records([now]))
        except DataError as error:
            return error
        if now != self._shards[number]:
            return DataError(now.path, "it was changed after the stream began", "Put it back, or start anew.")
        cause = "it could not be read, though it can be now"
        return DataError(self._shards[number].path, cause, "Check its storage, and resume.")
