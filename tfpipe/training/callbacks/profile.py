from contextlib import ExitStack

import keras

from tfpipe.core.checks import Natural, Positive, checked
from tfpipe.core.storage import PathLike, local
from tfpipe.training import trace


class Profile(keras.callbacks.Callback):
    """Writes a profile of a few steps of `fit`, for TensorBoard's Profile tab.

    In the one from `keras.callbacks.TensorBoard(profile_batch=...)`, that tab finds no steps.

    Example:
        ```python
        profile = tfpipe.callbacks.Profile("logs")
        model.fit(loader.dataset(), callbacks=[profile])
        profile.input_wait_fraction
        ```

    Args:
        logdir: The folder to give TensorBoard.
        first: The number of steps to let pass, since the first traces the model.
        steps: The number to record.

    Attributes:
        input_wait_fraction: The share of those steps that was spent waiting for input. None before then.

    Raises:
        ConfigError: If Keras's backend is not TensorFlow.
    """

    @checked
    def __init__(self, logdir: PathLike, *, first: Natural = 2, steps: Positive = 5) -> None:
        super().__init__()
        trace.require_tensorflow()
        self._logdir, self._recorded = local(logdir), range(first, first + steps)
        self._step, self._open_step, self._is_recording = 0, ExitStack(), False
        self.input_wait_fraction: float | None = None

    def on_train_batch_begin(self, batch: int, logs: object = None) -> None:
        if self._step == self._recorded.start:
            trace.start(self._logdir)
            self._is_recording = True
        if self._is_recording:
            self._open_step.enter_context(trace.step(self._step))

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self._open_step.close()
        self._step += 1
        if self._step == self._recorded.stop:
            self.on_train_end()

    def on_train_end(self, logs: object = None) -> None:
        if self._is_recording:
            self._open_step.close()
            self._is_recording = False
            self.input_wait_fraction = trace.stop(self._logdir).input_wait_fraction
