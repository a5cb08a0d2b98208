"""Ending on SIGTERM and Ctrl-C by an exception, so that drafts are removed."""

import _thread
import signal
import sys
import threading
from types import FrameType

_RETRY_SECONDS = 0.01


class _Terminated(SystemExit):
    pass


def exit_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    sys.unraisablehook = _signal_again


def _terminate(number: int, frame: FrameType | None) -> None:
    raise _Terminated(128 + number)


def _signal_again(dropped: "sys.UnraisableHookArgs") -> None:
    """A handler may run in a finaliser or a garbage-collection callback, whose exceptions Python drops."""
    number = {_Terminated: signal.SIGTERM, KeyboardInterrupt: signal.SIGINT}.get(dropped.exc_type)
    if number is None:
        sys.__unraisablehook__(dropped)
    else:  # From another thread, once this hook is over: its own exceptions are dropped too.
        threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, [number]).start()
