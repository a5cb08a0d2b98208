"""What the graph readers of both binary formats share."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfpipe.sources.example import texts_of
from tfpipe.sources.fields import Texts
from tfpipe.sources.source import Records, Source
from tfpipe.storage import reading


class IndexedFile(NamedTuple):
    path: Path
    spans: npt.NDArray[np.int64]  # [records, 2]: where each good record starts and ends


class Run(NamedTuple):
    """Records that lie end to end in one file."""

    path: tf.Tensor
    start: tf.Tensor
    size: tf.Tensor
    bytes_after: tf.Tensor
    records: tf.Tensor


class IndexedSource(Source):
    """Files of `tf.train.Example`s whose places are known. `fields` maps our keys to their features."""

    payload: ClassVar[slice]  # Of a framed record.

    def __init__(self, files: Sequence[IndexedFile], fields: dict[str, str]) -> None:
        self._files = [IndexedFile(file.path.resolve(), file.spans) for file in files]
        self._fields = fields
        self._file_starts = np.cumsum([0, *(len(file.spans) for file in files)])
        self._paths = tf.constant([bytes(file.path) for file in self._files])
        self._file_sizes = tf.constant([file.path.stat().st_size for file in files], tf.int64)
        self._file_ends = tf.constant(self._file_starts[1:], tf.int64)
        self._spans = tf.constant(np.concatenate([file.spans for file in files]))

    def __len__(self) -> int:
        return self._spans.shape[0]

    def gather(self, numbers: tf.Tensor) -> Records:
        spec = dict.fromkeys(self._fields.values(), tf.io.FixedLenFeature([], tf.string))
        features = tf.io.parse_example(self._examples(numbers), spec, name="parse")
        return {key: features[name] for key, name in self._fields.items()}

    def record(self, number: int) -> Texts:
        index = np.searchsorted(self._file_starts, number, side="right") - 1
        path, spans = self._files[index]
        start, end = spans[number - self._file_starts[index]]
        with reading(path), path.open("rb", buffering=0) as file:
            file.seek(start)
            return texts_of(file.read(end - start)[self.payload], self._fields)

    def _examples(self, numbers: tf.Tensor) -> tf.Tensor:
        with tf.name_scope("read"):
            file_ids = tf.searchsorted(self._file_ends, numbers, side="right")  # [n]
            starts, ends = tf.unstack(tf.gather(self._spans, numbers), 2, axis=1)  # [n], [n]
            runs = tf.data.Dataset.from_tensor_slices(self._find_runs(file_ids, starts, ends))
            examples = self._read(runs, ends - starts)
            whole = tf.debugging.assert_equal(
                tf.size(examples), tf.size(numbers), message="A data file changed after tfpipe.read saw it"
            )
        with tf.control_dependencies([] if tf.executing_eagerly() else [whole]):
            return tf.identity(examples)

    def _find_runs(self, file_ids: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> Run:
        follows = (file_ids == _previous(file_ids)) & (starts == _previous(ends))  # [n]
        first = tf.where(~follows)[:, 0]  # [runs]
        stop = tf.concat([first, [tf.size(starts, tf.int64)]], 0)[1:]  # [runs]
        files, start, end = tf.gather(file_ids, first), tf.gather(starts, first), tf.gather(ends, stop - 1)
        bytes_after = tf.gather(self._file_sizes, files) - end
        return Run(tf.gather(self._paths, files), start, end - start, bytes_after, stop - first)

    @abstractmethod
    def _read(self, runs: tf.data.Dataset, sizes: tf.Tensor) -> tf.Tensor:
        """[n] serialised Examples, given their `Run`s and their [n] sizes with framing."""


def collect(strings: tf.data.Dataset, at_most: tf.Tensor) -> tf.Tensor:
    """All of a dataset's strings as one vector, which may be empty."""
    batches = strings.batch(tf.maximum(at_most, 1))
    return batches.concatenate(_no_strings()).take(1).get_single_element()


def _no_strings() -> tf.data.Dataset:
    return tf.data.Dataset.from_tensors(tf.zeros([0], tf.string))


def _previous(values: tf.Tensor) -> tf.Tensor:
    return tf.pad(values, [[1, 0]], constant_values=-1)[:-1]
