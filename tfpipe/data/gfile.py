"""`tf.io.gfile` as an fsspec file system, for the schemes that only TensorFlow has."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fsspec
import tensorflow as tf

_COPIED_BYTES = 2**26
_AS_IN_PYTHON = {
    tf.errors.NotFoundError: FileNotFoundError,
    tf.errors.PermissionDeniedError: PermissionError,
    tf.errors.UnauthenticatedError: PermissionError,
    tf.errors.InvalidArgumentError: ValueError,
}


class GFileSystem(fsspec.AbstractFileSystem):
    """Its paths are whole URLs."""

    protocol = ("gfile",)

    @staticmethod
    def schemes() -> list[str]:
        return [scheme for scheme in tf.io.gfile.get_registered_schemes() if scheme]

    def ls(self, path: str, detail: bool = True) -> list[dict[str, Any]]:
        """Without sizes, each of which takes a request. A bucket's listing marks its folders."""
        with errors_of_python():
            paths = [f"{path}/{name}" for name in tf.io.gfile.listdir(path)]
            is_marked = path.startswith("gs://")
            are_folders = [it.endswith("/") if is_marked else tf.io.gfile.isdir(it) for it in paths]
        return [
            {"name": it, "type": "directory" if is_folder else "file"}
            for it, is_folder in zip(paths, are_folders, strict=True)
        ]

    def info(self, path: str) -> dict[str, Any]:
        with errors_of_python():
            if tf.io.gfile.isdir(path):
                return {"name": path, "type": "directory"}
            stat = tf.io.gfile.stat(path)
        return {"name": path, "type": "file", "size": stat.length, "mtime": stat.mtime_nsec}

    def cat_file(self, path: str, start: int, end: int, cache_type: str) -> bytes:
        with errors_of_python(), tf.io.gfile.GFile(path, "rb") as file:
            file.seek(start)
            return file.read(end - start)

    def get_file(self, path: str, copy: str, callback: Any) -> None:
        with errors_of_python(), tf.io.gfile.GFile(path, "rb") as file, open(copy, "wb") as out:
            for content in iter(lambda: file.read(_COPIED_BYTES), b""):
                callback.relative_update(out.write(content))


@contextmanager
def errors_of_python() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise _AS_IN_PYTHON.get(type(error), OSError)(error.message or type(error).__name__) from None
