"""From files, Python objects or a Dataset to a source or a stream of pairs."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfpipe.core.errors import ConfigError
from tfpipe.core.processes import require_unforked
from tfpipe.data.dataset import DatasetStream
from tfpipe.data.indexing import source_of
from tfpipe.data.shards import ShardStream
from tfpipe.data.source import Source
from tfpipe.data.stream import Stream
from tfpipe.files.paths import as_paths, require_one_split_each
from tfpipe.files.scan import ReadOptions
from tfpipe.pairs.spec import PAIRS
from tfpipe.pairs.wanted import WantedPairs, scan_pairs

_COMPRESSIONS = {"": "", "NONE": "", "GZIP": "GZIP", "ZLIB": "ZLIB"}


def read_pairs(data: Any, **options: Any) -> Source:
    """What `tfpipe.read` does for pairs."""
    require_unforked()
    require_one_split_each(as_paths(data))
    return source_of(scan_pairs(data, ReadOptions(**options)), PAIRS)


def stream_pairs(data: Any, compression: str | None = None, **options: Any) -> Stream:
    """What `tfpipe.stream` does."""
    require_unforked()
    wanted = _streamed(ReadOptions(**options))
    if isinstance(data, tf.data.Dataset):
        if compression is not None:
            raise ConfigError("compression is for files, and a Dataset has read its own. Leave it out.")
        return DatasetStream(data, wanted, PAIRS)
    if not (paths := as_paths(data)):
        raise ConfigError(
            f"stream takes paths of TFRecord files or a tf.data.Dataset, not {data!r:.60}.\n"
            "Give Python's own records to tfpipe.read."
        )
    if compression is not None and (compression := _COMPRESSIONS.get(str(compression).upper())) is None:
        raise ConfigError('compression must be "GZIP", "ZLIB" or "". Leave it out, and each file tells.')
    return ShardStream(paths, wanted, PAIRS, compression)


def stream_remote(paths: Sequence[str], options: ReadOptions) -> Stream:
    """Streams files in the place of `read`, which cannot take remote ones."""
    if options.on_error != "fail":
        raise ConfigError("These files are streamed, which takes no --on-error.")
    return stream_to_show(paths, options)


def stream_to_show(paths: Sequence[str], options: ReadOptions) -> Stream:
    """Streams records that are not trained on, and so may be of any splits."""
    if options.format not in (None, "tfrecord") or options.target_list or options.encoding:
        raise ConfigError("These files are streamed, which takes no --format, --target-list or --encoding.")
    return ShardStream(paths, _streamed(options), PAIRS, may_mix_splits=True)


def _streamed(options: ReadOptions) -> WantedPairs:
    wanted = WantedPairs.of(options)
    if wanted.texts[1].further:
        raise ConfigError("A stream reads one target field. Name one, or use tfpipe.read.")
    return wanted
