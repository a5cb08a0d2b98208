from typing import Any

from tfpipe.models.steps.batch import batch_of
from tfpipe.models.steps.numeric import NumericSteps


class Steps(NumericSteps):
    def train_step(self, data: Any) -> Any:
        """Keras takes the metrics after the update, so the count is read before it."""
        self.check_batch(batch_of(data))
        return super().train_step(self._counted(data))

    def test_step(self, data: Any) -> Any:
        self.check_batch(batch_of(data))
        return super().test_step(data)
