"""From what a user typed to the files of data that it names, local or remote."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.storage import is_remote, local
from tfpipe.files.file import File
from tfpipe.files.options import ReadOptions
from tfpipe.files.paths import (
    data_among,
    find_data,
    find_files,
    require_all_shards,
    require_training_apart,
    with_members,
)

if TYPE_CHECKING:
    from tfpipe.files.remote.store import Entry, StorageOptions, Store


def data_files(patterns: Sequence[str], options: ReadOptions, copies: bool = True) -> list[File]:
    """Each once, in sorted order, with the members of a zip archive in its place.

    Args:
        copies: Brings remote files into the cache. Otherwise they are read where they are, but for a zip.
    """
    if options.storage_options and not any(map(is_remote, patterns)):
        raise ConfigError("storage_options is for remote files, and these are local. Leave it out.")
    found: dict[str, File] = {}
    for pattern in patterns:
        if is_remote(pattern):
            files = _remote_files(pattern, options, copies)
        else:
            files = {os.path.abspath(path): File(path, options.encoding) for path in find_data(pattern)}
        require_all_shards(pattern, [file.name for file in files.values()])
        found |= files
    return [found[key] for key in sorted(found)]


def require_present(patterns: Iterable[str]) -> None:
    """Refuses a local path that names nothing. It reads no file."""
    for pattern in patterns:
        if not is_remote(pattern) and not os.path.exists(local(pattern)):
            find_files(pattern)


def require_one_split_each(patterns: Iterable[str], storage: "StorageOptions" = None) -> None:
    """Checks data that may be trained on. Whoever reads local files reports those that are missing."""
    for pattern in patterns:
        names = list(remote_data(pattern, storage)[1]) if is_remote(pattern) else []
        with suppress(DataError):
            names = names or sorted(map(str, find_data(pattern)))
        require_training_apart(pattern, names)


def remote_data(pattern: str, storage: "StorageOptions" = None) -> tuple["Store", dict[str, "Entry"]]:
    """The entries that are data, by name."""
    from tfpipe.files.remote.store import Store

    store = Store(pattern, storage)
    entries = store.entries()
    if not (names := list(entries) if store.name in entries else data_among(list(entries))):
        fix = (
            "Check the path, and that you may list its folder. For the folders in a folder, end it with /**."
        )
        raise DataError(store.name, "no file matches", fix)
    return store, {name: entries[name] for name in names}


def _remote_files(pattern: str, options: ReadOptions, copies: bool) -> dict[str, File]:
    """By their whole URLs, since two may differ only in what their names leave out."""
    from tfpipe.files.remote.copies import cached_copies
    from tfpipe.files.remote.file import RemoteFile

    store, entries = remote_data(pattern, options.storage_options)
    blobs = store.blobs(entries)
    copied = [blob for blob in blobs if copies or posixpath.splitext(blob.name)[1].lower() == ".zip"]
    copy_of = cached_copies(store.name, copied)
    files: dict[str, File] = {}
    for blob in blobs:
        if (copy := copy_of.get(blob)) is None:
            files[f"{blob.name}\0{blob.path}"] = RemoteFile(blob, options.encoding)
            continue
        for path in with_members([copy]):
            name = blob.name + str(path).removeprefix(str(copy))
            files[f"{name}\0{blob.path}"] = File(path, options.encoding, name)
    return files
