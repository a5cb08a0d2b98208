"""`tfpipe.train`: the command of that name, for Python."""

import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from tfpipe.errors import ConfigError, suggestion
from tfpipe.models.reader import Reader
from tfpipe.storage import PathLike, local
from tfpipe.training import train as training
from tfpipe.training.data import Location
from tfpipe.training.settings import FIELDS, Settings


def train(
    data: PathLike,
    out: PathLike,
    *,
    model: str | Callable[..., Reader] | None = None,
    config: PathLike | None = None,
    on_error: str = "fail",
    new_order: bool = False,
    **settings: Any,
) -> None:
    """Trains a model into a run folder, or resumes that run, as the command `tfpipe train` does.

    Example:
        ```python
        tfpipe.train("snli", "run", model=MyReader, epochs=5, clip_value=1.0)
        predictor = tfpipe.Predictor.load("run")
        ```

    Args:
        data: A prepared folder, or a folder or glob of TFRecord shards.
        out: A new folder, or a run to resume. `Predictor.load` opens it afterwards.
        model: A name that `--model` takes, or a reader class of your own. That is a subclass of
            `ChoiceReader` or `SpanReader`, decorated with `keras.saving.register_keras_serializable()`.
            Give it arguments of its own with `functools.partial`.
        config: A YAML file of settings, or a `run.json`. The other arguments win.
        on_error: As for `tfpipe.read`.
        new_order: Goes on with a run whose batches cannot be given again, on a new pass over the data.
        **settings: The command's other flags, with underscores, such as `batch_size=16`.

    Raises:
        ConfigError: If a setting is unknown or impossible, or differs from that of the run in `out`.
        DataError: If the data cannot be read.
    """
    for name in settings.keys() - FIELDS.keys():
        raise ConfigError(f"There is no setting {name}.{suggestion(name, FIELDS)}")
    if not isinstance(data, str | os.PathLike):
        raise ConfigError(
            f"data is a prepared folder or shards, not {data!r:.60}.\nRun `tfpipe prepare` first."
        )
    given: dict[str, Any] = {
        name: os.fspath(it) if isinstance(it, os.PathLike) else it for name, it in settings.items()
    }
    reader = None if isinstance(model, str | None) else _checked(model)
    given["model"] = None if reader else model
    chosen = Settings(**given).over(Settings.read(config, has_reader=bool(reader)).given if config else {})
    if reader and chosen.model:
        raise ConfigError(f"{config} names the model {chosen.model}, and model= another. Give one of them.")
    training.train(Location(os.fspath(data), on_error), local(out), chosen, reader, new_order)


def _checked(model: Any) -> partial[Reader]:
    reader = model if isinstance(model, partial) else None
    kind = reader.func if reader else model
    if not isinstance(kind, type) or not issubclass(kind, Reader):
        raise ConfigError(f"model is a name, or a subclass of ChoiceReader or SpanReader, not {model!r:.60}.")
    if keras.saving.get_registered_object(keras.saving.get_registered_name(kind)) is not kind:
        raise ConfigError(
            f"A saved {kind.__name__} could not be loaded again.\n"
            "Put @keras.saving.register_keras_serializable() above its class."
        )
    own = reader.keywords if reader else {}
    for name in own.keys() & FIELDS.keys():
        raise ConfigError(f"{name} is a setting of the run. Pass it to tfpipe.train itself.")
    try:
        inspect.signature(kind.__init__).bind("self", "vocab_size", **own)
    except TypeError as error:
        raise ConfigError(
            f"{kind.__name__}: {error}.\nPass functools.partial({kind.__name__}, ...)."
        ) from None
    return reader or partial(kind)
