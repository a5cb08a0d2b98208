"""Records of raw text as a language model's tokens: of a source in the cache, of a stream as it passes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfpipe.core.cache import cached_with_findings
from tfpipe.core.groups import groups
from tfpipe.core.progress import Progress
from tfpipe.data.in_python import PythonStream, Values
from tfpipe.data.records import Records
from tfpipe.data.selection import keep_usable
from tfpipe.data.source import Source
from tfpipe.data.stream import Chunk, Epoch, Stream
from tfpipe.files.scan import report_unusable
from tfpipe.megatron.indexed import Index
from tfpipe.megatron.samples import samples_spec
from tfpipe.megatron.tokens import TokenSource
from tfpipe.text.encoders import Encoder
from tfpipe.text.encoders.encoder import NO_TEXT

_ID = np.dtype("<i4")


def stored_tokens(source: Source, encoder: Encoder) -> TokenSource:
    lengths: list[int] = []

    def content() -> Iterator[bytes]:
        with Progress(f"Tokenising {source.name}", len(source)) as progress:
            for texts in groups(record["article"] for record in source):
                lengths.extend(map(len, ids := encoder.documents(texts)))
                yield b"".join(map(np.ndarray.tobytes, ids))
                progress.update(len(lengths))

    recipe = "documents", encoder.identity, source.cache_key()
    path, found = cached_with_findings(recipe, content, lambda: {"lengths": lengths})
    sizes = np.array([length for length in found["lengths"] if length], np.int32)
    report_unusable(source.name, NO_TEXT, len(source) - len(sizes), len(source))
    offsets = (np.cumsum(sizes, dtype=np.int64) - sizes) * _ID.itemsize
    return TokenSource(source.name, Index(_ID, sizes, offsets, np.arange(len(sizes) + 1)), path)


def samples_of_stream(stream: Stream, encoder: Encoder, stride: int, width: int, keeps_short: bool) -> Stream:
    usable = keep_usable(_Documents(stream, encoder), lambda records: records["ids"] != "", NO_TEXT)
    return _Samples(usable, stride, width, keeps_short)


class _Documents(PythonStream):
    """Each record is the bytes of its ids."""

    def __init__(self, stream: Stream, encoder: Encoder) -> None:
        super().__init__(stream, "LanguageModel")
        self._encoder = encoder

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        def encoded(values: Values) -> Values:
            texts = [text.decode() for text in values["article"]]
            return {"ids": [ids.tobytes() for ids in self._encoder.documents(texts)]}

        def tokenize(place: tf.Tensor, records: Records) -> Chunk:
            specs = {"ids": tf.TensorSpec([None], tf.string)}
            return Chunk(place, self._call(encoded, {"article": records["article"]}, specs))

        return self._parent.chunks(self._start(epoch)[0]).map(
            lambda chunk: tokenize(*chunk), 2, name="tokenize"
        )


class _Left(NamedTuple):
    """The tokens that have not filled a sample yet."""

    place: tf.Tensor  # Of the first, or -1s before the first chunk.
    stored: tf.Tensor


class _Samples(PythonStream):
    """Gives what `Samples` does. A place is a chunk's, and then that of a token in it."""

    def __init__(self, stream: Stream, stride: int, width: int, keeps_short: bool) -> None:
        super().__init__(stream, "LanguageModel", further_places=1)
        self.spec = samples_spec(width)
        self._stride, self._width, self._keeps_short = stride, width, keeps_short

    def chunks(self, epoch: Epoch) -> tf.data.Dataset:
        own, passed = self._start(epoch)
        stride, width, overlap = self._stride, self._width, self._width - self._stride

        def cut(left: _Left, chunk: tuple[tf.Tensor, tf.Tensor, tf.Tensor]) -> tuple[_Left, Chunk]:
            place, stored, is_end = chunk
            is_first = left.place[0] < 0
            skipped = tf.where(is_first, passed[0], 0)
            start = tf.where(is_first, tf.concat([place, passed], 0), left.place)
            stored = tf.strings.join([left.stored, _tokens_from(stored, skipped)])
            size, held = _count(stored), _count(left.stored)
            count = tf.maximum(size - overlap + tf.where(is_end, np.int64(stride - 1), 0), 0) // stride
            starts = tf.range(count) * stride * _ID.itemsize
            rows = tf.strings.substr(stored, starts, tf.zeros_like(starts) + width * _ID.itemsize)
            ids = tf.io.decode_raw(rows, tf.int32, fixed_length=width * _ID.itemsize)
            samples = {"ids": tf.ensure_shape(ids, [None, width]), "lengths": tf.cast(_count(rows), tf.int32)}
            following = tf.where(count > 0, tf.concat([place, [skipped + count * stride - held]], 0), start)
            return _Left(following, _tokens_from(stored, count * stride)), Chunk(start, samples)

        chunks = self._parent.chunks(own)
        joined = chunks.map(lambda it: (it.place, tf.strings.reduce_join(it.records["ids"]), False))
        if self._keeps_short:
            joined = joined.concatenate(tf.data.Dataset.from_tensors((own.start, "", True)))
        return joined.scan(_Left(tf.fill([self.place_size], np.int64(-1)), tf.constant("")), cut)


def _count(stored: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(stored), tf.int64) // _ID.itemsize


def _tokens_from(stored: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(stored, tf.minimum(first, _count(stored)) * _ID.itemsize, np.int64(-1))
