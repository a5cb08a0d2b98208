"""From files, Python objects or a Dataset to a source or a stream of pairs."""

from collections.abc import Sequence
from typing import Annotated, Any

import tensorflow as tf

from tfpipe.core.checks import check, whole
from tfpipe.core.errors import ConfigError
from tfpipe.core.processes import require_unforked
from tfpipe.data.dataset import DatasetStream
from tfpipe.data.indexing import source_of
from tfpipe.data.pools import SHUFFLE_MEGABYTES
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


def stream_pairs(
    data: Any, compression: str | None = None, shuffle_megabytes: int | None = None, **given: Any
) -> Stream:
    """What `tfpipe.stream` does."""
    require_unforked()
    wanted = _streamed(options := ReadOptions(**given))
    if isinstance(data, tf.data.Dataset):
        if compression is not None:
            raise ConfigError("compression is for files, and a Dataset has read its own. Leave it out.")
        if shuffle_megabytes is not None:
            raise ConfigError(
                "shuffle_megabytes is for files, and a Dataset has its own order. Leave it out."
            )
        if options.on_error != "fail":
            raise ConfigError("on_error is for files. Leave a Dataset's bad records out with its own filter.")
        return DatasetStream(data, wanted, PAIRS)
    if not (paths := as_paths(data)):
        raise ConfigError(
            f"stream takes paths of TFRecord files or a tf.data.Dataset, not {data!r:.60}.\n"
            "Give Python's own records to tfpipe.read."
        )
    if compression is not None and (compression := _COMPRESSIONS.get(str(compression).upper())) is None:
        raise ConfigError('compression must be "GZIP", "ZLIB" or "". Leave it out, and each file tells.')
    megabytes = check("shuffle_megabytes", shuffle_megabytes, Annotated[int, whole(1, 2**20)] | None)
    return ShardStream(paths, wanted, PAIRS, options.on_error, compression, megabytes or SHUFFLE_MEGABYTES)


def stream_to_show(paths: Sequence[str], options: ReadOptions) -> Stream:
    """Streams records that are not trained on, and so may be of any splits."""
    if options.format not in (None, "tfrecord") or options.target_list or options.encoding:
        raise ConfigError("These files are streamed, which takes no --format, --target-list or --encoding.")
    return ShardStream(paths, _streamed(options), PAIRS, options.on_error, may_mix_splits=True)


def _streamed(options: ReadOptions) -> WantedPairs:
    wanted = WantedPairs.of(options)
    if wanted.texts[1].further:
        raise ConfigError("A stream reads one target field. Name one, or use tfpipe.read.")
    return wanted
