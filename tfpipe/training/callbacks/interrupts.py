"""Putting Ctrl-C and SIGTERM off until a step is over."""

import signal
import threading
import traceback
from types import FrameType
from typing import Any


class Interrupts:
    """The first signal is noted in `pending`, and a second has its usual effect."""

    def __init__(self) -> None:
        self.pending: int | None = None
        self._usual: dict[int, Any] = {}

    def hold(self) -> None:
        if threading.current_thread() is threading.main_thread() and not self._usual:
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._usual[number] = signal.signal(number, self._note)

    def release(self) -> None:
        """Lets a signal that was noted take effect."""
        self._restore()
        if (number := self.pending) is not None:
            self.pending = None
            signal.raise_signal(number)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.pending = number
        self._restore()
        # A `fit` that failed never tells its callbacks, so nobody may be left to release the signal.
        if not any(outer.f_code.co_name == "fit" for outer, _ in traceback.walk_stack(frame)):
            self.release()

    def _restore(self) -> None:
        while self._usual:
            signal.signal(*self._usual.popitem())
