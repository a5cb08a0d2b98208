import warnings
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from tfpipe.models.steps.batch import batch_of
from tfpipe.models.steps.numeric import NumericSteps

_MANY_SHAPES = 7

Step = Callable[[Any, Iterator[Any]], Any]


class Steps(NumericSteps):
    """Keras's steps, which are pure functions. What they cannot read or check is done around them."""

    train_function: Any
    test_function: Any

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            super().make_train_function(force)
            self.train_function = self._watching(self.train_function, lambda data: data)

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            super().make_test_function(force)
            self.test_function = self._watching(self.test_function, self._counted)

    def train_step(self, state: Any, data: Any) -> Any:
        with keras.StatelessScope(list(zip(self.optimizer.variables, state[2], strict=True))):
            data = self._counted(data)
        return super().train_step(state, data)

    def get_compile_config(self) -> dict[str, Any]:
        """That JAX compiles must not make another backend do so."""
        return super().get_compile_config() | {"jit_compile": False} if self.compiled else {}

    def _watching(self, step: Step, prepared: Callable[[Any], Any]) -> Step:
        """Checks the ids of each batch of a new shape, and warns if most batches are such."""
        shapes: set[tuple[Any, ...]] = set()
        seen = 0

        def watched(data: Any) -> Any:
            nonlocal seen
            seen += 1
            if (shape := tuple(map(np.shape, keras.tree.flatten(data)))) not in shapes:
                shapes.add(shape)
                if self.steps_per_execution == 1:
                    self.check_batch(batch_of(data))
                    self.with_checked_ids(batch_of(data))
                if len(shapes) == _MANY_SHAPES and seen < 4 * _MANY_SHAPES:
                    warnings.warn(
                        f"JAX compiles the step for each new shape, and {seen} batches have had "
                        f"{len(shapes)}. Give the loader a few boundaries, such as [100, 200, 400].",
                        stacklevel=1,
                    )
            return prepared(data)

        return lambda state, batches: step(state, map(watched, batches))
