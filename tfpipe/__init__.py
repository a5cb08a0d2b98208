"""Streams text files into Keras through tf.data.

`__init__.pyi` lists the public names. They load on first use, so `import tfpipe` does not import TensorFlow.
"""

import importlib
import sys

import lazy_loader

from tfpipe.core import processes  # noqa: F401  It must see a fork that comes before the first loader.

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if "keras" in sys.modules:
    # It costs nothing now, and `keras.saving.load_model` finds only classes that have been imported.
    importlib.import_module("tfpipe.models")
