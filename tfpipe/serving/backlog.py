"""The requests that wait for the model, which takes them a batch at a time."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

Result = dict[str, Any]
Summarize = Callable[[list[str]], Iterable[Result]]

MAX_WAITING_ARTICLES = 1024
MAX_WAITING_CHARACTERS = 64 * 2**20

_BATCH_ARTICLES = 32
_GAP_SECONDS, _MOST_GATHERING_SECONDS = 0.002, 0.02


class FullError(Exception):
    pass


class _Request(NamedTuple):
    articles: list[str]
    results: Future[list[Result]]


class Backlog:
    """Any thread may `submit`, and one calls `work`."""

    def __init__(self) -> None:
        self._waiting, self._arrival = deque[_Request](), threading.Condition()

    def submit(self, articles: list[str]) -> Future[list[Result]]:
        """A request whose future is cancelled in time is left out."""
        with self._arrival:
            self._waiting = deque(request for request in self._waiting if not request.results.cancelled())
            waiting = [*articles, *(article for request in self._waiting for article in request.articles)]
            if len(waiting) > MAX_WAITING_ARTICLES or sum(map(len, waiting)) > MAX_WAITING_CHARACTERS:
                raise FullError
            self._waiting.append(request := _Request(articles, Future()))
            self._arrival.notify()
        return request.results

    def work(self, summarize: Summarize, timeout: float) -> None:
        """Answers one batch, if a request comes within `timeout` seconds."""
        if requests := self._next_batch(timeout):
            _answer(requests, summarize)

    def _next_batch(self, timeout: float) -> list[_Request]:
        with self._arrival:
            if not self._arrival.wait_for(lambda: self._waiting, timeout):
                return []
            # Clients that were answered together come back together, but not at the same instant.
            end = time.monotonic() + _MOST_GATHERING_SECONDS
            while time.monotonic() < end and self._arrival.wait(_GAP_SECONDS):
                pass
            batch, size = list[_Request](), 0
            while self._waiting and (not batch or size + len(self._waiting[0].articles) <= _BATCH_ARTICLES):
                if (request := self._waiting.popleft()).results.set_running_or_notify_cancel():
                    batch.append(request)
                    size += len(request.articles)
            return batch


def _answer(requests: list[_Request], summarize: Summarize) -> None:
    try:
        results = iter(list(summarize([article for request in requests for article in request.articles])))
    except Exception as error:
        if len(requests) == 1:
            requests[0].results.set_exception(error)
        else:  # One client's article must not fail the others.
            for request in requests:
                _answer([request], summarize)
    else:
        for request in requests:
            request.results.set_result(list(itertools.islice(results, len(request.articles))))
