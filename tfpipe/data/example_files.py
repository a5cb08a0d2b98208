"""TFRecord files whose records' places are known, read by number in the graph."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.core.cache import content_name
from tfpipe.core.errors import DataError
from tfpipe.core.storage import reading
from tfpipe.data.alarms import CHANGED, COPY_AGAIN, Alarm
from tfpipe.data.spec import RecordSpec
from tfpipe.files.fields import Texts
from tfpipe.files.tfrecord import frames, spans_in

_NO_FILE = ""  # It is read after a file that ends too soon, to make an error of that.
_BUFFER_BYTES = 32 * 1024  # Runs are short, and what is read past their end is wasted.


class IndexedFile(NamedTuple):
    path: Path
    spans: npt.NDArray[np.int64]  # [records, 2]: where each good record starts and ends
    digests: npt.NDArray[np.int64] | None = None  # [records]. A user's file has them, since it may change.


def digests_of(examples: tf.Tensor) -> tf.Tensor:
    """[n] strings → [n] int64."""
    return tf.bitcast(tf.fingerprint(examples), tf.int64)


def records_from(paths: tf.Tensor, bytes: tf.Tensor, buffer_bytes: int) -> tf.data.Dataset:
    """The public `TFRecordDataset` is this operation without the offsets."""
    variant = tf.raw_ops.TFRecordDatasetV2(
        filenames=paths, byte_offsets=bytes, compression_type="", buffer_size=buffer_bytes
    )
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))


def own_files(paths: Iterable[Path], spec: RecordSpec) -> "ExampleFiles":
    """Opens files that we wrote."""
    return ExampleFiles([IndexedFile(path, spans_in(path)) for path in paths], spec)


class _Run(NamedTuple):
    """Records that lie end to end in one file."""

    file: tf.Tensor
    start: tf.Tensor
    records: tf.Tensor


class ExampleFiles:
    """`alarm` rings if a file is no longer as it was."""

    def __init__(self, files: Sequence[IndexedFile], spec: RecordSpec) -> None:
        self._files = [file._replace(path=file.path.resolve()) for file in files]
        self.spec, self.alarm = spec, Alarm(self._diagnose)
        self._file_starts = np.cumsum([0, *(len(file.spans) for file in files)])
        self._paths = tf.constant([bytes(file.path) for file in self._files])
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
            examples = self._read(_find_runs(file_ids, starts, ends), file_ids)
            if self._digests is not None:
                expected = tf.gather(self._digests, numbers)  # [n], with 0 for none
                is_same = (expected == digests_of(examples)) | (expected == 0)
                examples = self._unless_changed(examples, tf.gather_nd(file_ids, tf.where(~is_same)))
        return self.spec.parse(examples)

    def record(self, number: int) -> Texts:
        index = int(np.searchsorted(self._file_starts, number, side="right")) - 1
        return next(self._records_at(index, [number - self._file_starts[index]]))

    def __iter__(self) -> Iterator[Texts]:
        for index, file in enumerate(self._files):
            yield from self._records_at(index, range(len(file.spans)))

    def cache_key(self) -> object:
        return (
            [
                (content_name(path), hashlib.sha256(spans.tobytes()).hexdigest())
                for path, spans, _ in self._files
            ],
            self.spec.features,
            self.spec.kinds,
        )

    def _records_at(self, index: int, places: Iterable[int]) -> Iterator[Texts]:
        path, spans, digests = self._files[index]
        with reading(path), path.open("rb") as file:
            for place in places:
                frame = next(frames(file, file.seek(spans[place, 0])), None)
                if frame is None or frame.problem:
                    raise self._diagnose(index)
                if digests is not None and digests[place] != digests_of(tf.constant([frame.payload])).numpy():
                    raise self._diagnose(index)
                yield self.spec.record(frame.payload)

    def _read(self, runs: _Run, file_ids: tf.Tensor) -> tf.Tensor:
        """[n] serialised Examples, given their runs and each one's file. A lost one rings the alarm."""

        def read_run(path: tf.Tensor, run: _Run) -> tf.data.Dataset:
            return records_from([path, _NO_FILE], [run.start, 0], _BUFFER_BYTES).take(run.records)

        examples = tf.data.Dataset.from_tensor_slices((tf.gather(self._paths, runs.file), runs)).flat_map(
            read_run
        )
        wanted = tf.size(file_ids, tf.int64)
        numbered = tf.data.Dataset.zip(tf.data.Dataset.range(wanted), examples).ignore_errors()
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
        try:
            spans_in(path)
        except DataError as error:
            return DataError(path, error.cause, COPY_AGAIN, error.record, error.byte, "record")
        return DataError(path, CHANGED, COPY_AGAIN)


def _find_runs(file_ids: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> _Run:
    follows = (file_ids == _previous(file_ids)) & (starts == _previous(ends))  # [n]
    first = tf.where(~follows)[:, 0]  # [runs]
    stop = tf.concat([first, [tf.size(starts, tf.int64)]], 0)[1:]  # [runs]
    return _Run(tf.gather(file_ids, first), tf.gather(starts, first), stop - first)


def _previous(values: tf.Tensor) -> tf.Tensor:
    return tf.pad(values, [[1, 0]], constant_values=-1)[:-1]
