"""From a URL, a glob or a folder to the remote files that it names."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote, urlsplit

import fsspec

from tfpipe.core.errors import ConfigError, DataError, import_extra
from tfpipe.core.storage import without_secrets
from tfpipe.files.remote.blob import Blob, in_parallel, is_http, version_in
from tfpipe.files.remote.requests import TO_LIST, NotFoundError, request

StorageOptions = Mapping[str, Any] | None
Entry = dict[str, Any]

STALL_SECONDS = 15

_PACKAGES = {"s3": "s3fs", "gs": "gcsfs", "az": "adlfs", "hf": "huggingface_hub"}
_OF_TENSORFLOW = "tfpipe.data.gfile.GFileSystem"  # By name, so that only its users import TensorFlow.
_MAGIC = re.compile(r"[*?[]")

fsspec.register_implementation("gfile", _OF_TENSORFLOW, clobber=True)


class Store:
    """What one pattern names. A folder stands for the files in it, and `**` for any depth of folders."""

    def __init__(self, pattern: str, options: StorageOptions = None) -> None:
        self._scheme, rest = re.split(":/+", pattern, maxsplit=1)
        self._scheme = self._scheme.lower()
        self.name = without_secrets(url := f"{self._scheme}://{rest}")
        self._system, self._path = _file_system(self._scheme, url, dict(options or {}))

    def entries(self) -> dict[str, Entry]:
        """By name. It only lists folders, so a web server's entries have no size yet."""
        path, is_web = self._path, is_http(self._system)
        if is_web and not (_MAGIC.search(within := urlsplit(path).path) or within.endswith("/")):
            return {self.name: {"name": path}}
        root = re.match(r"(\w+://)?[^/]*", path)[0]  # type: ignore[index]
        parts = [part for part in path[len(root) :].split("/") if part]
        if not any(map(_MAGIC.search, parts)):
            if not is_web and (entry := self._info(path))["type"] == "file":
                return {self.name: entry}
            parts.append("*")
        found = {self._named(entry["name"]): entry for entry in self._matches(root, parts)}
        if not found and "[" in path and not is_web:  # A name may have brackets of its own.
            with suppress(NotFoundError):
                return {self.name: self._info(path)}
        return dict(sorted(found.items()))

    def blobs(self, entries: Mapping[str, Entry]) -> list[Blob]:
        def blob(name: str) -> Blob:
            entry = entries[name]
            if entry.get("size") is None:
                entry = self._info(entry["name"]) | {"name": entry["name"]}
            if entry.get("size") is None:
                raise DataError(
                    name, "its server does not say how large it is", "Download it, and give that."
                )
            return Blob(name, entry["size"], version_in(entry), entry["name"], self._system)

        return in_parallel(blob, entries)

    def _matches(self, folder: str, parts: list[str]) -> Iterator[Entry]:
        """fsspec's own glob leaves out a folder that it fails to list, which would lose data in silence."""
        part, *rest = parts
        if rest and not _MAGIC.search(part):
            yield from self._matches(f"{folder}/{part}", rest)
            return
        if part == "**":
            yield from self._matches(folder, rest or ["*"])
        for entry in self._listed(folder):
            path = entry["name"].rstrip("/")
            own = posixpath.basename(path)
            if own.startswith(".") or not path.endswith(f"{posixpath.basename(folder)}/{own}"):
                continue  # It is hidden, or is the folder's own marker or a link to elsewhere.
            matches = fnmatchcase(own, part) or fnmatchcase(unquote(own), part)  # An index quotes its links.
            if entry["type"] == "directory":
                if part == "**" or (rest and matches):
                    yield from self._matches(path, parts if part == "**" else rest)
            elif matches and not rest and part != "**":
                yield entry

    def _listed(self, folder: str) -> list[Entry]:
        path = f"{folder}/" if is_http(self._system) else folder
        try:
            listed = request(self._named(folder), lambda: self._system.ls(path, detail=True), TO_LIST)
        except NotFoundError:
            return []
        # A web server's index also has links that sort it, and one to each folder above.
        return [it for it in listed if not (is_http(self._system) and "?" in it["name"])]

    def _info(self, path: str) -> Entry:
        return request(self._named(path), lambda: self._system.info(path), TO_LIST)

    def _named(self, path: str) -> str:
        return without_secrets(path if "://" in path else f"{self._scheme}://{path.lstrip('/')}")


def blob_at(url: str, options: StorageOptions = None) -> Blob:
    store = Store(url, options)
    if list(entries := store.entries()) != [store.name]:
        raise DataError(store.name, "it is not one file", "Name the file itself.")
    return store.blobs(entries)[0]


def _file_system(scheme: str, url: str, options: dict[str, Any]) -> tuple[Any, str]:
    user = f"Reading {scheme}://"
    if scheme in ("http", "https"):
        aiohttp = import_extra("aiohttp", "remote", user)
        client = {
            "timeout": aiohttp.ClientTimeout(sock_connect=STALL_SECONDS, sock_read=STALL_SECONDS),
            "headers": {"Accept-Encoding": "identity"},  # Or a range would be one of other bytes.
            "trust_env": True,
        }
        client |= options.pop("client_kwargs", {})
        return fsspec.filesystem("http", client_kwargs=client, skip_instance_cache=True, **options), url
    try:
        fsspec.get_filesystem_class(scheme)
    except (ValueError, ImportError):
        if not options and scheme in (system := fsspec.filesystem("gfile")).schemes():
            return system, url
        if scheme in _PACKAGES:
            import_extra(_PACKAGES[scheme], "remote", user)
        fix = "Use s3, gs, az, hf or https, or install fsspec's package for it."
        raise ConfigError(f"Nothing that is installed reads {scheme}://.\n{fix}") from None
    try:  # A listing that was remembered would hide a change.
        return fsspec.core.url_to_fs(url, **{"use_listings_cache": False} | options)
    except (TypeError, ValueError) as error:
        cause = f"{scheme}:// cannot be opened with these storage_options ({type(error).__name__})"
        raise ConfigError(f"{cause}.\nCheck them against its package's documentation.") from None
