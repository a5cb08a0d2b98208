"""What tfpipe raises and warns of."""

import difflib
import importlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Literal

Unit = Literal["line", "record", "instance"]


class Error(Exception):
    """The base of all tfpipe's exceptions.

    Example:
        ```python
        try:
            loaders = tfpipe.from_config("pretrain.yaml")
        except tfpipe.Error as error:
            sys.exit(str(error))
        ```
    """


class ConfigError(Error, ValueError):
    """A setting is impossible, or does not fit another. It is a `ValueError` too.

    Example:
        ```python
        tfpipe.Loader(source, task, batch_size=0)  # Raises it.
        ```
    """


class DataError(Error):
    """A file cannot be used. The message says where, what is wrong, and what to do.

    Example:
        ```python
        try:
            source = tfpipe.read("mail.csv")
        except tfpipe.DataError as error:
            print(error.file, error.record, error.cause)
        ```

    Args:
        file: The path of the file.
        cause: What is wrong.
        fix: What to do about it.
        record: The number of the record, counted from 1 (in a file of lines, its first line), or None.
        byte: Where a binary record starts, or None.
        unit: What `record` counts: "line", "record" or "instance".
        remedy: The fix, without any offer to skip the record.
    """

    def __init__(
        self,
        file: str | os.PathLike[str],
        cause: str,
        fix: str,
        record: int | None = None,
        byte: int | None = None,
        unit: Unit = "line",
        remedy: str | None = None,
    ) -> None:
        super().__init__(file, cause, fix, record, byte, unit, remedy)
        self.file = os.fspath(file)
        self.cause = cause
        self.fix = fix
        self.record = record
        self.byte = byte
        self.remedy = remedy or fix.removesuffix(".")
        self._unit = unit

    @property
    def summary(self) -> str:
        """Where and what, without the fix."""
        place = "" if self.record is None else f", {self._unit} {self.record:,}"
        return f"{self.file}{place}{'' if self.byte is None else f' (byte {self.byte:,})'}: {self.cause}."

    def __str__(self) -> str:
        return f"{self.summary}\n{self.fix}"


class RemoteError(DataError):
    """A server did not give what was asked of it, which says nothing about the data."""


class DataWarning(UserWarning):
    """Some of the input was skipped, was read by a guess, or looks wrong.

    Example:
        ```python
        warnings.simplefilter("error", tfpipe.DataWarning)  # Accept no guess.
        ```
    """


class SkippedRecordsWarning(DataWarning):
    """Bad records were left out, as `on_error="skip"` asks."""


@contextmanager
def unless_unreadable() -> Iterator[None]:
    """Leaves a fault in the data to whoever reads it. A server's is raised, or it could change a choice."""
    try:
        yield
    except RemoteError:
        raise
    except DataError:
        pass


def import_extra(module: str, extra: str, user: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        fix = f"In tfpipe's checkout, run: pip install '.[{extra}]'"
        raise ConfigError(f"{user} needs {module}, which is not installed.\n{fix}") from None


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence to add to a message, if one of the `known` is near."""
    return "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(str(name), list(known), 1))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
