"""Keeps TensorFlow's own logs out of a command's output, and shortens its import."""

import gc
import logging
import os
import re
import sys
import tempfile
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from tfpipe.core.progress import console

_NATIVE_LOG = re.compile(rb"[IWE]\d{4} \d\d:\d\d:|WARNING: All log messages before absl")


def quieten_tensorflow() -> None:
    """Hides TensorFlow's logs without importing it, since some commands never do."""
    # A filter, because TensorFlow sets this logger's level itself when it is imported.
    logging.getLogger("tensorflow").addFilter(lambda record: record.levelno >= logging.ERROR)
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3" and sys.stderr:
        sys.meta_path.insert(0, _Finder())


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    """On some processors, its libraries write to descriptor 2 as they load, before they read the level."""

    def exec_module(self, module: ModuleType) -> None:
        if console.is_terminal:
            console.print("Loading TensorFlow.")
        with tempfile.TemporaryFile() as held, open(os.dup(2), "wb") as stderr:
            os.dup2(held.fileno(), 2)
            gc.disable()  # Walking through its objects, which live to the end, takes a fifth of the start-up.
            try:
                super().exec_module(module)
            finally:
                gc.freeze()
                gc.enable()
                os.dup2(stderr.fileno(), 2)
                held.seek(0)
                stderr.writelines(line for line in held if not _NATIVE_LOG.match(line))
