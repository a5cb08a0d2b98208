import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np

from tfpipe.core.errors import ConfigError
from tfpipe.training.steps.batch import batch_of
from tfpipe.training.steps.without_text import StepsWithoutText

_MANY_SHAPES = 7

Step = Callable[[Any, Iterator[Any]], Any]


class Steps(StepsWithoutText):
    """Keras's steps, which are pure functions. What they cannot read or check is done around them."""

    train_function: Any
    test_function: Any
    predict_function: Any

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            super().make_train_function(force)
            self.train_function = self._watching(self.train_function, "train")

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            super().make_test_function(force)
            step = self._watching(self.test_function, "test")
            self.test_function = lambda state, batches: step(state, map(self._with_batch_count, batches))

    def make_predict_function(self, force: bool = False) -> None:
        if force or self.predict_function is None:
            super().make_predict_function(force)
            self.predict_function = self._watching(self.predict_function, "predict")

    def train_step(self, state: Any, data: Any) -> Any:
        with keras.StatelessScope(list(zip(self.optimizer.variables, state[2], strict=True))):
            data = self._with_batch_count(data)
        return super().train_step(state, data)

    def get_compile_config(self) -> dict[str, Any]:
        """That JAX compiles must not make another backend do so."""
        return super().get_compile_config() | {"jit_compile": False} if self.compiled else {}

    def _watching(self, step: Step, job: str) -> Step:
        """Checks the ids of each batch of a new shape, and warns if most batches are such."""
        shapes: set[tuple[Any, ...]] = set()
        seen = 0

        def watched(state: Any, data: Any) -> Any:
            nonlocal seen
            seen += 1
            if (shape := tuple(map(np.shape, keras.tree.flatten(data)))) in shapes:
                return data
            try:
                self._check(data, training=job != "predict")
            except ConfigError:  # Keras has taken the values out of the variables, for the step.
                optimizer = self.optimizer.variables if job == "train" else []
                owners = self.trainable_variables, self.non_trainable_variables, optimizer
                variables = [*itertools.chain(*owners), *self.metrics_variables]
                for variable, value in zip(variables, keras.tree.flatten(state), strict=False):
                    variable.assign(value)
                raise
            shapes.add(shape)
            if len(shapes) == _MANY_SHAPES and seen < 4 * _MANY_SHAPES:
                warnings.warn(
                    f"JAX compiles the step for each new shape, and {seen} batches have had {len(shapes)}. "
                    "Give the loader a few boundaries, such as [100, 200, 400].",
                    stacklevel=1,
                )
            return data

        return lambda state, batches: step(state, (watched(state, data) for data in batches))

    def _check(self, data: Any, training: bool) -> None:
        """With `steps_per_execution`, `data` may be a list or a stack of batches. The first is checked."""
        batch, first = batch_of(data[0] if isinstance(data, list) else data), self.needs[0]
        may_be_stacked = self.steps_per_execution > 1 and isinstance(batch, Mapping)
        if may_be_stacked and np.ndim(batch.get(first.name)) == len(first.axes) + 2:
            batch = {name: stack[0] for name, stack in batch.items()}
        self.check_batch(batch, training)
        self.with_checked_ids(batch)
