"""The user's own pipeline, which `--against` names."""

import importlib
import inspect
import os
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any

from tfpipe.core.errors import ConfigError, suggestion

_USAGE = "Give MODULE:FUNCTION, such as my_input:batches, where batches(data, batch_size) gives batches."


class OwnFunction:
    """It is given as many of `data` and `batch_size` as it takes, by their place, or `batch_size` alone."""

    def __init__(self, name: str, data: str, batch_size: int) -> None:
        self._arguments = name, data, batch_size
        function = _imported(name)
        signature = inspect.signature(function)
        given = [batch_size] if list(signature.parameters)[:1] == ["batch_size"] else [data, batch_size]
        for count in (2, 1, 0):
            with suppress(TypeError):
                signature.bind(*given[:count])
                self._call = partial(function, *given[:count])
                return
        raise ConfigError(f"{name} needs more than the data and the batch size.\n{_USAGE}")

    def __call__(self) -> Iterable[Any]:
        if not isinstance(batches := self._call(), Iterable):
            raise ConfigError(f"it returned {batches!r:.40}, and not batches to go through")
        return batches

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process imports it again, since not every function can be pickled."""
        return OwnFunction, self._arguments


def _imported(name: str) -> Any:
    place, _, function = name.rpartition(":")
    if not (place and function):
        raise ConfigError(f"--against {name} names no function.\n{_USAGE}")
    is_file = place.endswith(".py")
    sys.path.insert(0, str(Path(place).parent.absolute()) if is_file else os.getcwd())
    try:
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(Path(place).stem if is_file else place)
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        raise ConfigError(
            f"{place} cannot be imported ({type(error).__name__}: {error}).\n{_USAGE}"
        ) from None
    if not callable(found := getattr(module, function, None)):
        raise ConfigError(f"{place} has no function {function}.{suggestion(function, vars(module))}")
    return found
