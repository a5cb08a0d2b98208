"""Streams text files into Keras through tf.data.

The names in `__all__` are the public API. They load on first use, so `import tfpipe` alone does not
import TensorFlow.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from tfpipe import processes  # noqa: F401  It must see a fork that comes before the first loader.
from tfpipe.errors import ConfigError, DataError, DataWarning, Error

if TYPE_CHECKING:
    from tfpipe import callbacks, compat, layers, metrics, models
    from tfpipe.config.from_config import from_config
    from tfpipe.corpus.corpus import load
    from tfpipe.decoding.predictor import Predictor
    from tfpipe.formats.megatron import write_indexed
    from tfpipe.loader.loader import Loader
    from tfpipe.loader.plans.buckets import bucket_and_pad
    from tfpipe.ports import Axis, Port, check_ports
    from tfpipe.sources.blend import blend
    from tfpipe.sources.read import read
    from tfpipe.sources.source import Source
    from tfpipe.sources.stream import Stream
    from tfpipe.sources.streaming import stream
    from tfpipe.sources.write import write
    from tfpipe.tasks.instruct import Instruct
    from tfpipe.tasks.language_model import LanguageModel
    from tfpipe.tasks.multiple_choice import MultipleChoice
    from tfpipe.tasks.summarize import Summarize
    from tfpipe.tasks.task import Task
    from tfpipe.tasks.text_to_text import TextToText
    from tfpipe.text.extended_ids import extend_ids
    from tfpipe.text.vocab import Vocab
    from tfpipe.training.entry import train

__version__ = "0.1.0"

__all__ = [
    "Axis",
    "ConfigError",
    "DataError",
    "DataWarning",
    "Error",
    "Instruct",
    "LanguageModel",
    "Loader",
    "MultipleChoice",
    "Port",
    "Predictor",
    "Source",
    "Stream",
    "Summarize",
    "Task",
    "TextToText",
    "Vocab",
    "blend",
    "bucket_and_pad",
    "callbacks",
    "check_ports",
    "compat",
    "extend_ids",
    "from_config",
    "layers",
    "load",
    "metrics",
    "models",
    "read",
    "stream",
    "train",
    "write",
    "write_indexed",
]

_HOMES = {
    "Axis": "ports",
    "Instruct": "tasks.instruct",
    "LanguageModel": "tasks.language_model",
    "Loader": "loader.loader",
    "MultipleChoice": "tasks.multiple_choice",
    "Port": "ports",
    "Predictor": "decoding.predictor",
    "Source": "sources.source",
    "Stream": "sources.stream",
    "Summarize": "tasks.summarize",
    "Task": "tasks.task",
    "TextToText": "tasks.text_to_text",
    "Vocab": "text.vocab",
    "blend": "sources.blend",
    "bucket_and_pad": "loader.plans.buckets",
    "check_ports": "ports",
    "extend_ids": "text.extended_ids",
    "from_config": "config.from_config",
    "load": "corpus.corpus",
    "read": "sources.read",
    "stream": "sources.streaming",
    "train": "training.entry",
    "write": "sources.write",
    "write_indexed": "formats.megatron",
}


def __getattr__(name: str) -> Any:
    if name in ("callbacks", "compat", "layers", "metrics", "models"):
        return importlib.import_module(f"tfpipe.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"tfpipe.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'tfpipe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


if "keras" in sys.modules:
    # It costs nothing now, and `keras.saving.load_model` finds only classes that have been imported.
    importlib.import_module("tfpipe.models")
