"""What JAX and PyTorch share: their tensors hold no text, and their steps are Keras's own."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras import ops

from tfpipe.training.optimizers import batches_applied
from tfpipe.training.steps.batch import BATCHES_APPLIED, batch_of, is_text


def _without_text(data: Any) -> Any:
    """A batch, or a Dataset or generator of them, without its tensors of text. All else passes."""
    if hasattr(data, "element_spec"):
        has_text = any(map(is_text, keras.tree.flatten(data.element_spec)))
        return data.map(lambda *parts: _without_text(parts)) if has_text else data
    if inspect.isgenerator(data):
        return (_without_text(batch) for batch in data)
    if isinstance(data, tuple):
        return tuple(map(_without_text, data))
    if isinstance(data, Mapping):
        return {name: tensor for name, tensor in data.items() if not is_text(tensor)}
    return data


def _ignoring_text(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: keras.Model, *args: Any, **kwargs: Any) -> Any:
        return method(self, *_without_text(args), **{name: _without_text(it) for name, it in kwargs.items()})

    return call


class StepsWithoutText(keras.Model):
    counts_batches = False  # Whether the model changes after some batches, and so needs their count.

    __call__ = _ignoring_text(keras.Model.__call__)
    fit = _ignoring_text(keras.Model.fit)
    evaluate = _ignoring_text(keras.Model.evaluate)
    predict = _ignoring_text(keras.Model.predict)
    train_on_batch = _ignoring_text(keras.Model.train_on_batch)
    test_on_batch = _ignoring_text(keras.Model.test_on_batch)
    predict_on_batch = _ignoring_text(keras.Model.predict_on_batch)

    def _with_batch_count(self, data: Any) -> Any:
        """With the optimizer's count in each row."""
        if not self.counts_batches or self.optimizer is None:
            return data
        if isinstance(data, list):  # The last, short group of `steps_per_execution`.
            return type(data)(map(self._with_batch_count, data))
        if not isinstance(batch := batch_of(data), Mapping):
            return data
        rows = batch[self.needs[0].name].shape[:-1]
        return {**batch, BATCHES_APPLIED: ops.zeros(rows, "float32") + batches_applied(self.optimizer)}
