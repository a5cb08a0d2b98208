"""`tfpipe.train`: the command of that name, for Python."""

import os
from typing import Any

import keras

from tfpipe.errors import ConfigError, suggestion
from tfpipe.models.reader import Reader
from tfpipe.storage import PathLike, local
from tfpipe.training import train as training
from tfpipe.training.data import Location
from tfpipe.training.settings import FIELDS, Settings


def train(data: PathLike, out: PathLike, *, model: str | type[Reader] | None = None, **settings: Any) -> None:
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
        **settings: Any flags of the command, with underscores, such as `batch_size=16`.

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
    given = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in settings.items()
    }
    reader = None if isinstance(model, str | None) else _checked(model)
    training.train(
        Location(os.fspath(data)),
        local(out),
        Settings(**given | {"model": None if reader else model}),
        reader,
    )


def _checked(reader: Any) -> type[Reader]:
    if not isinstance(reader, type) or not issubclass(reader, Reader):
        raise ConfigError(
            f"model is a name, or a subclass of ChoiceReader or SpanReader, not {reader!r:.60}."
        )
    if keras.saving.get_registered_object(keras.saving.get_registered_name(reader)) is not reader:
        raise ConfigError(
            f"A saved {reader.__name__} could not be loaded again.\n"
            "Put @keras.saving.register_keras_serializable() above its class."
        )
    return reader
