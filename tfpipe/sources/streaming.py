"""`tfpipe.stream`: from TFRecord files or a Dataset to a stream."""

import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfpipe.errors import ConfigError
from tfpipe.fields import Field
from tfpipe.formats.kept import KeptField, kept_fields
from tfpipe.formats.scan import ReadOptions
from tfpipe.processes import require_unforked
from tfpipe.sources.dataset import DatasetStream
from tfpipe.sources.shards import ShardStream
from tfpipe.sources.stream import Stream
from tfpipe.storage import is_remote

_COMPRESSIONS = {"": "", "NONE": "", "GZIP": "GZIP", "ZLIB": "ZLIB"}


def stream(
    data: Any,
    *,
    source_field: str | None = None,
    target_field: str | Sequence[str] | None = None,
    keep: Sequence[str] = (),
    weight_field: str | None = None,
    compression: str | None = None,
) -> Stream:
    """Reads records as they are needed, with no pass over them first, no cache, and flat memory.

    Example:
        ```python
        records = tfpipe.stream("shards/train-*.tfrecord.gz", keep=["id"], weight_field="quality")
        loader = tfpipe.Loader(records, tfpipe.Summarize(vocab), batch_size=16, epochs=None)
        ```

    Args:
        data: A path, a glob, a folder or a list of them, with TFRecord files of `Example`s or
            `SequenceExample`s, anywhere that `tf.io.gfile` reaches. Or a `tf.data.Dataset` of serialised
            examples, dicts or pairs, which may be endless. Its `sample_weight`, or a number after a pair,
            is each record's weight.
        source_field: The field that holds the article. Usual names are recognised.
        target_field: The same for the abstract. Records that are only to be summarised need none.
        keep: Further fields, which travel with each record into the batch.
        weight_field: The field with each record's weight, which the batch gets as `sample_weight`.
        compression: "GZIP", "ZLIB" or "". By default each file's first bytes tell.

    Returns:
        A `Stream`, for a `Loader` or a `Predictor`. Iterating over it gives each record as a dict.

    Raises:
        DataError: If no file matches, one pattern mixes training and held-out files, a shard is missing or is
            not TFRecord, or the first records lack a field. Later damage is raised when it is reached.
        ConfigError: If an argument is impossible, or a Dataset's elements are no records.
    """
    require_unforked()
    texts, kept = _fields(ReadOptions(None, source_field, target_field, keep=keep, weight_field=weight_field))
    if isinstance(data, tf.data.Dataset):
        if compression is not None:
            raise ConfigError("compression is for files, and a Dataset has read its own. Leave it out.")
        return DatasetStream(data, texts, kept)
    paths = data if isinstance(data, list | tuple) else [data]
    if not paths or not all(isinstance(path, str | os.PathLike) and path != "" for path in paths):
        raise ConfigError(
            f"stream takes paths of TFRecord files or a tf.data.Dataset, not {data!r:.60}.\n"
            "Give Python's own records to tfpipe.read."
        )
    if compression is not None and (compression := _COMPRESSIONS.get(str(compression).upper())) is None:
        raise ConfigError('compression must be "GZIP", "ZLIB" or "". Leave it out, and each file tells.')
    return ShardStream([os.fspath(path) for path in paths], texts, kept, compression)


def stream_if_remote(paths: Sequence[str], options: ReadOptions) -> Stream | None:
    """Returns `stream_to_show` if the files are remote, and otherwise None."""
    if not any(map(is_remote, paths)):
        return None
    if options.on_error != "fail":
        raise ConfigError("These files are streamed, which takes no --on-error.")
    return stream_to_show(paths, options)


def stream_to_show(paths: Sequence[str], options: ReadOptions) -> Stream:
    """Streams records that are not trained on, and so may be of any splits."""
    if options.format not in (None, "tfrecord") or options.target_list or options.encoding:
        raise ConfigError("These files are streamed, which takes no --format, --target-list or --encoding.")
    return ShardStream(paths, *_fields(options), may_mix_splits=True)


def _fields(options: ReadOptions) -> tuple[Sequence[Field], Sequence[KeptField]]:
    texts = options.fields
    if texts[1].further:
        raise ConfigError("A stream reads one target field. Name one, or use tfpipe.read.")
    return texts, kept_fields(options.keep, options.weight_field, texts)
