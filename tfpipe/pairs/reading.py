"""From files, Python objects or a Dataset to a source or a stream of pairs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import filterfalse, islice
from typing import Annotated, Any

import tensorflow as tf

from tfpipe.core.checks import check, whole
from tfpipe.core.errors import ConfigError, DataError, import_extra
from tfpipe.core.processes import require_unforked
from tfpipe.core.storage import is_remote
from tfpipe.data.dataset import DatasetStream
from tfpipe.data.file_stream import FileStream
from tfpipe.data.indexing import source_of
from tfpipe.data.pools import SHUFFLE_MEGABYTES
from tfpipe.data.shard_files import are_shards
from tfpipe.data.shards import ShardStream
from tfpipe.data.source import Source
from tfpipe.data.spec import RecordSpec
from tfpipe.data.stream import Stream
from tfpipe.files.input import FORMATS
from tfpipe.files.listing import data_files, require_one_split_each
from tfpipe.files.options import ReadOptions
from tfpipe.files.parts import is_hollow
from tfpipe.files.paths import as_paths, name_of
from tfpipe.files.scan import Listed, warn_of_empty
from tfpipe.files.wanted import SAMPLED_FILES, SAMPLED_REMOTE_FILES, Wanted, sampled_files
from tfpipe.pairs.spec import PAIRS, TEXTS
from tfpipe.pairs.wanted import WantedPairs, drop_absent_target, scan_pairs

_COMPRESSIONS = {"": "", "NONE": "", "GZIP": "GZIP", "ZLIB": "ZLIB"}


def read_pairs(data: Any, **options: Any) -> Source:
    """What `tfpipe.read` does for pairs."""
    require_unforked()
    require_one_split_each(as_paths(data))
    return source_of(scan_pairs(data, ReadOptions(**options)), PAIRS)


def read_texts(data: Any, options: ReadOptions) -> Source:
    """Reads pairs, or texts that have no target if the user has said where those are."""
    scan = scan_pairs(data, options)
    if options.source_field or options.format == "text":
        drop_absent_target(scan)
    return source_of(scan, _spec_of(scan.wanted))


def stream_pairs(
    data: Any, options: ReadOptions, compression: str | None = None, shuffle_megabytes: int | None = None
) -> Stream:
    """What `tfpipe.stream` does."""
    require_unforked()
    if isinstance(data, tf.data.Dataset):
        return _of_dataset(data, options, compression=compression, shuffle_megabytes=shuffle_megabytes)
    if not (paths := as_paths(data)):
        raise ConfigError(
            f"stream takes paths of files or a tf.data.Dataset, not {data!r:.60}.\n"
            "Give Python's own records to tfpipe.read."
        )
    if compression is not None and (compression := _COMPRESSIONS.get(str(compression).upper())) is None:
        raise ConfigError('compression must be "GZIP", "ZLIB" or "". Leave it out, and each file tells.')
    megabytes = check("shuffle_megabytes", shuffle_megabytes, Annotated[int, whole(1, 2**20)] | None)
    return _of_files(paths, options, compression, megabytes or SHUFFLE_MEGABYTES, may_mix_splits=False)


def stream_to_show(paths: Sequence[str], options: ReadOptions) -> Stream:
    """Streams records that are not trained on, and so may be of any splits."""
    return _of_files(paths, options, None, SHUFFLE_MEGABYTES, may_mix_splits=True)


def _of_dataset(dataset: tf.data.Dataset, options: ReadOptions, **others: Any) -> Stream:
    if options.on_error != "fail":
        raise ConfigError("on_error is for files. Leave a Dataset's bad records out with its own filter.")
    for name in ("compression", "shuffle_megabytes", "format", "encoding", "storage_options"):
        if (vars(options) | others)[name] is not None:
            raise ConfigError(f"{name} is for files, and a Dataset reads and orders its own. Leave it out.")
    if (wanted := WantedPairs.of(options)).texts[1].further:
        raise ConfigError("A stream of a Dataset reads one target field. Name one.")
    return DatasetStream(dataset, wanted, _spec_of(wanted))


def _of_files(
    paths: Sequence[str], options: ReadOptions, compression: str | None, megabytes: int, may_mix_splits: bool
) -> Stream:
    wanted = WantedPairs.of(options)
    needs_python = wanted.texts[1].further or options.encoding or options.storage_options
    if not needs_python and options.format in (None, "tfrecord") and are_shards(paths):
        return ShardStream(
            paths, wanted, _spec_of(wanted), options.on_error, compression, megabytes, may_mix_splits
        )
    if any(path.startswith("gs://") for path in paths):  # TensorFlow would fetch 64 MiB for each range.
        import_extra("gcsfs", "remote", "Streaming from gs://")
    if not may_mix_splits:
        require_one_split_each(paths, options.storage_options)
    listed = data_files(paths, options, copies=False)
    files = [file for file in listed if file.size]
    few = sampled_files(files, SAMPLED_REMOTE_FILES if any(map(is_remote, paths)) else SAMPLED_FILES)
    hollow = partial(is_hollow, format=FORMATS.get(options.format or ""), wanted=wanted)
    if not (few := [*filterfalse(hollow, few)] or [*islice(filterfalse(hollow, files), 1)]):
        raise DataError(name_of(paths), "it has no records", "Check that it was written in full.")
    warn_of_empty([file.name for file in listed if not file.size])
    drop_absent_target(sample := scan_pairs(Listed(name_of(paths), few), options, label=None))
    for file in sample.files:
        found = file.compression.name if file.compression else ""
        if compression is not None and found != compression.lower():
            cause = f"it is {found or 'plain'}, not {compression or 'plain'}"
            raise DataError(file.name, cause, "Leave compression out.")
    return FileStream(files, sample, _spec_of(sample.wanted), megabytes)


def _spec_of(wanted: Wanted) -> RecordSpec:
    return replace(PAIRS if len(wanted.texts) > 1 else TEXTS, is_source_named=bool(wanted.texts[0].name))
