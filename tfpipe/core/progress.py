"""Progress and time left on standard error: a bar on a terminal, an occasional line in a log."""

import logging
import re
import time
from datetime import timedelta

import rich.progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
log = logging.getLogger("tfpipe")  # For what was chosen. The command line shows it.

_QUIET_SECONDS = 2  # Work that is over sooner shows nothing.
_LOG_EVERY_SECONDS = 15
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey, in a form that is also valid in JSON."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class Progress:
    """A context manager that follows work in any unit, or counts it. With no label it is silent."""

    def __init__(self, label: str | None, total: float | None) -> None:
        self._label = label = label and printable(label)
        self._total, self._done_before = total, 0.0
        self._started = time.monotonic()
        self._next_report = self._started + (_QUIET_SECONDS if console.is_terminal else _LOG_EVERY_SECONDS)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TextColumn("{task.fields[status]}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(label or "", total=1, status="")

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def restart(self, done: float) -> None:
        """Leaves what has been done so far out of the estimate."""
        self._started, self._done_before = time.monotonic(), done

    def update(self, done: float, note: str = "", seconds_left: float | None = None) -> None:
        now = time.monotonic()
        if not self._label or now < self._next_report or done <= self._done_before:
            return
        share, status = 0.0, f"{done:,} so far"
        if self._total is not None:
            share = done / max(self._total, done)
            if seconds_left is None:
                pace = (now - self._started) / (done - self._done_before)
                seconds_left = pace * max(0, self._total - done)
            left = timedelta(seconds=round(seconds_left))
            status = f"{share:.0%}, {left} left  {note}".rstrip()
        if console.is_terminal:
            self._bar.update(self._task, completed=share, status=status)
            self._bar.start()
            self._next_report = now + 0.1
        else:
            console.print(f"{self._label}: {status}")
            self._next_report = now + _LOG_EVERY_SECONDS
