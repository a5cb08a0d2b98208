"""Files of `tf.train.Example`s whose places are known, read by number in the graph."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.errors import DataError
from tfpipe.fields import Texts
from tfpipe.formats import length_prefixed, tfrecord
from tfpipe.formats.detect import RecordFile
from tfpipe.formats.example import Schema
from tfpipe.formats.file import File
from tfpipe.sources.alarms import CHANGED, COPY_AGAIN, Alarm
from tfpipe.sources.cache import content_name
from tfpipe.storage import reading

_NO_FILE = ""  # It is read after a file that ends too soon, to make an error of that.


class IndexedFile(NamedTuple):
    path: Path
    spans: npt.NDArray[np.int64]  # [records, 2]: where each good record starts and ends
    digests: npt.NDArray[np.int64] | None = None  # [records]. A user's file has them, since it may change.


def digests_of(examples: tf.Tensor) -> tf.Tensor:
    """[n] strings → [n] int64."""
    return tf.bitcast(tf.fingerprint(examples), tf.int64)


def index_if_undamaged(path: Path) -> IndexedFile:
    """Indexes a TFRecord file of our own without checking it, as a checksum has vouched for it."""
    return IndexedFile(path, tfrecord.spans_if_undamaged(path))


class _Run(NamedTuple):
    """Records that lie end to end in one file."""

    file: tf.Tensor
    start: tf.Tensor
    size: tf.Tensor
    records: tf.Tensor


class ExampleFiles(ABC):
    """`schema` says which features hold the fields, and `alarm` rings if a file is no longer as it was."""

    payload: ClassVar[slice]  # Of a framed record.

    def __init__(self, files: Sequence[IndexedFile], schema: Schema) -> None:
        self._files = [file._replace(path=file.path.resolve()) for file in files]
        self.schema, self.alarm = schema, Alarm(self._diagnose)
        self._file_starts = np.cumsum([0, *(len(file.spans) for file in files)])
        self._paths = tf.constant([bytes(file.path) for file in self._files])
        self._file_sizes = tf.constant([file.path.stat().st_size for file in files], tf.int64)
        self._file_ends = tf.constant(self._file_starts[1:], tf.int64)
        self._spans = tf.constant(np.concatenate([file.spans for file in files]))
        self._digests = None
        if any(file.digests is not None for file in files):
            each = [
                np.zeros(len(spans), np.int64) if digests is None else digests for _, spans, digests in files
            ]
            self._digests = tf.constant(np.concatenate(each))

    def __len__(self) -> int:
        return self._spans.shape[0]

    def gather(self, numbers: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.name_scope("read"):
            file_ids = tf.searchsorted(self._file_ends, numbers, side="right")  # [n]
            starts, ends = tf.unstack(tf.gather(self._spans, numbers), 2, axis=1)  # [n], [n]
            examples = self._read(_find_runs(file_ids, starts, ends), file_ids, ends - starts)
            if self._digests is not None:
                expected = tf.gather(self._digests, numbers)  # [n], with 0 for none
                is_same = (expected == digests_of(examples)) | (expected == 0)
                examples = self._unless_changed(examples, tf.gather_nd(file_ids, tf.where(~is_same)))
        return self.schema.parse(examples)

    def record(self, number: int) -> Texts:
        index = np.searchsorted(self._file_starts, number, side="right") - 1
        (path, spans, digests), place = self._files[index], number - self._file_starts[index]
        start, end = spans[place]
        with reading(path), path.open("rb", buffering=0) as file:
            file.seek(start)
            framed = file.read(end - start)
        is_same = digests is None or digests[place] == digests_of(tf.constant([framed[self.payload]])).numpy()
        if not (is_same and self._is_undamaged(framed)):
            raise self._diagnose(int(index))
        return self.schema.record(framed[self.payload])

    def cache_key(self) -> object:
        return [
            (content_name(path), hashlib.sha256(spans.tobytes()).hexdigest())
            for path, spans, _ in self._files
        ], self.schema

    def _is_undamaged(self, framed: bytes) -> bool:
        """As far as the format can tell."""
        return True

    @abstractmethod
    def _read(self, runs: _Run, file_ids: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        """[n] serialised Examples, given their runs, and each one's file and size with framing."""

    def _collect(self, strings: tf.data.Dataset, file_ids: tf.Tensor) -> tf.Tensor:
        """A string for each of [m] `file_ids`, as one vector. One that cannot be read rings the alarm."""
        wanted = tf.size(file_ids, tf.int64)
        numbered = tf.data.Dataset.zip(tf.data.Dataset.range(wanted), strings).ignore_errors()
        nothing = tf.data.Dataset.from_tensors((tf.zeros([0], tf.int64), tf.zeros([0], tf.string)))
        numbers, found = (
            numbered.batch(tf.maximum(wanted, 1)).concatenate(nothing).take(1).get_single_element()
        )
        before_gap = tf.math.count_nonzero(numbers == tf.range(tf.size(numbers, tf.int64)))
        return self._unless_changed(found, file_ids[before_gap:])

    def _unless_changed(self, values: tf.Tensor, changed_files: tf.Tensor) -> tf.Tensor:
        """Passes `values` on if there are no `changed_files`, and otherwise names the first."""
        file = tf.pad(changed_files, [[0, 1]])[0]
        message = tf.strings.join([tf.gather(self._paths, file), f": {CHANGED}. {COPY_AGAIN}"])
        with tf.control_dependencies([self.alarm.unless(tf.size(changed_files) == 0, message, file)]):
            return tf.identity(values)

    def _diagnose(self, file: int) -> DataError:
        path = self._files[file].path
        for entry in RecordFile(File(path)).entries((), ()):
            if entry.problem:
                return DataError(path, entry.problem, COPY_AGAIN, entry.number, entry.byte, "record")
        return DataError(path, CHANGED, COPY_AGAIN)


class TFRecordFiles(ExampleFiles):
    payload = tfrecord.PAYLOAD
    _BUFFER_BYTES = 32 * 1024  # Runs are short, and what is read past their end is wasted.

    def _is_undamaged(self, framed: bytes) -> bool:
        return tfrecord.is_undamaged(framed)

    def _read(self, runs: _Run, file_ids: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        def read_run(path: tf.Tensor, run: _Run) -> tf.data.Dataset:
            # The public TFRecordDataset is this operation without the offsets.
            variant = tf.raw_ops.TFRecordDatasetV2(
                filenames=[path, _NO_FILE],
                byte_offsets=[run.start, 0],
                compression_type="",
                buffer_size=self._BUFFER_BYTES,
            )
            return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string)).take(run.records)

        each = tf.data.Dataset.from_tensor_slices((tf.gather(self._paths, runs.file), runs))
        return self._collect(each.flat_map(read_run), file_ids)


class LengthPrefixedFiles(ExampleFiles):
    payload = slice(length_prefixed.HEADER_BYTES, None)
    # FixedLengthRecordDataset reads its way to an offset instead of seeking, so a run costs more the deeper
    # it lies. That is cheap in the usual chunks of 1,000 records; a larger file is better converted.
    MAX_BYTES = 16 * 2**20
    _BUFFER_BYTES = 128 * 1024

    def _read(self, runs: _Run, file_ids: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        def read_run(path: tf.Tensor, run: _Run, after: tf.Tensor) -> tf.data.Dataset:
            return tf.data.FixedLengthRecordDataset(
                [path, _NO_FILE], run.size, run.start, after, buffer_size=self._BUFFER_BYTES
            ).take(1)

        after = tf.gather(self._file_sizes, runs.file) - runs.start - runs.size
        each = tf.data.Dataset.from_tensor_slices((tf.gather(self._paths, runs.file), runs, after))
        pieces = self._collect(each.flat_map(read_run), runs.file)  # [runs]
        starts, header = tf.cumsum(sizes, exclusive=True), self.payload.start  # [n], in the joined pieces
        return tf.strings.substr(tf.strings.reduce_join(pieces), starts + header, sizes - header)


def _find_runs(file_ids: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> _Run:
    follows = (file_ids == _previous(file_ids)) & (starts == _previous(ends))  # [n]
    first = tf.where(~follows)[:, 0]  # [runs]
    stop = tf.concat([first, [tf.size(starts, tf.int64)]], 0)[1:]  # [runs]
    start, end = tf.gather(starts, first), tf.gather(ends, stop - 1)
    return _Run(tf.gather(file_ids, first), start, end - start, stop - first)


def _previous(values: tf.Tensor) -> tf.Tensor:
    return tf.pad(values, [[1, 0]], constant_values=-1)[:-1]
