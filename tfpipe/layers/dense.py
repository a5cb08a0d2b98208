from typing import Any

import keras


def dense(inputs: int, units: int, name: str, dtype: Any, **options: Any) -> keras.layers.Dense:
    """Built at once, so that a model has its weights before its first batch."""
    layer = keras.layers.Dense(units, name=name, dtype=dtype, **options)
    layer.build((None, inputs))
    return layer
