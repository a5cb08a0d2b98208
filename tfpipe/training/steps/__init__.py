"""What each backend's training step needs beyond Keras's own."""

import importlib
from typing import Any

import keras

from tfpipe.training.layers.backend import BACKEND

Steps: Any = keras.Model
if BACKEND in ("tensorflow", "jax", "torch"):
    Steps = importlib.import_module(f"{__name__}.on_{BACKEND}").Steps
