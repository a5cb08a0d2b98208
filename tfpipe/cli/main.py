"""The entry point: quiet logs, plain warnings, and a user's mistake as exit status 2."""

import errno
import importlib.util
import io
import logging
import os
import sys
import warnings

from tfpipe.cli.commands import app
from tfpipe.cli.output import tell
from tfpipe.cli.quiet import quieten_tensorflow
from tfpipe.cli.signals import exit_on_sigterm
from tfpipe.core.errors import DataWarning, Error
from tfpipe.core.progress import log

_BACKENDS = ("tensorflow", "jax", "torch")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label, style = ("Warning", "yellow") if record.levelno >= logging.WARNING else ("Note", "dim")
        tell(label, record.getMessage(), style)


def main() -> None:
    quieten_tensorflow()
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Or it takes all of a GPU's memory at once.
    os.environ["KERAS_BACKEND"] = backend = os.environ.get("KERAS_BACKEND") or "tensorflow"
    if backend not in _BACKENDS or not importlib.util.find_spec(backend):
        cause = "is not installed" if backend in _BACKENDS else f"is none of {', '.join(_BACKENDS)}"
        tell("Warning", f"KERAS_BACKEND={backend} {cause}, so tfpipe uses TensorFlow.", "yellow")
        os.environ["KERAS_BACKEND"] = "tensorflow"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.simplefilter("always", DataWarning)
    warnings.showwarning = lambda message, *_, **__: tell("Warning", message, "yellow")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_Notes()], False
    exit_on_sigterm()
    try:
        app(prog_name="tfpipe")
    except Error as error:
        tell("Error", error, "bold red")
        sys.exit(2)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        if not place and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            place = "standard output: "  # Files that we write are named.
        tell(
            "Error",
            f"{place}{error.strerror or error}.\nCheck the path, its permissions and the disk.",
            "bold red",
        )
        sys.exit(2)
