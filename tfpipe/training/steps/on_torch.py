from typing import Any

import keras

from tfpipe.training.steps.batch import batch_of, is_text
from tfpipe.training.steps.without_text import StepsWithoutText


class Steps(StepsWithoutText):
    def train_step(self, data: Any) -> Any:
        """Takes Keras's step. That takes the metrics after the update, so the count is read first."""
        return super().train_step(self._with_batch_count(self._on_device(data)))

    def test_step(self, data: Any) -> Any:
        return super().test_step(self._on_device(data))

    def _on_device(self, data: Any) -> Any:
        """Keras leaves a `DataLoader`'s tensors where they are."""
        self.check_batch(batch := batch_of(data))
        numbers = {name: it for name, it in batch.items() if hasattr(it, "dtype") and not is_text(it)}
        return {name: keras.ops.convert_to_tensor(it) for name, it in numbers.items()}
