"""Plain Keras models. Importing this package lets `keras.saving.load_model` find them."""

from tfpipe.models.pointer_generator import PointerGenerator

__all__ = ["PointerGenerator"]
