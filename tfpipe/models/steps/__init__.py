"""What each backend's training step needs beyond Keras's own. PyTorch's needs nothing."""

import importlib
from typing import Any

import keras

from tfpipe.layers.backend import BACKEND

Steps: Any = keras.Model
if BACKEND in ("tensorflow", "jax"):
    Steps = importlib.import_module(f"{__name__}.on_{BACKEND}").Steps
