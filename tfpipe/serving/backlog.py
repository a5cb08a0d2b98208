"""The requests that wait for the model, which takes them a batch at a time."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

Result = dict[str, Any]
Summarize = Callable[[list[str]], Iterable[Result]]

MAX_WAITING_ARTICLES = 1024
MAX_WAITING_CHARACTERS = 64 * 2**20

_BATCH_ARTICLES, _HALVED_ARTICLES = 32, 8
_GATHERING_SECONDS = 0.05


class FullError(Exception):
    pass


class _Request(NamedTuple):
    articles: list[str]
    results: Future[list[Result]]


class Backlog:
    """Any thread may `submit`, and one calls `work`."""

    def __init__(self) -> None:
        self._waiting, self._arrival = deque[_Request](), threading.Condition()
        self._expected = 0  # The clients that were there at the end of the last batch.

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
            outcomes = _outcomes(requests, summarize)
            self._expected = min(len(requests) + len(self._waiting), _BATCH_ARTICLES)
            for request, outcome in zip(requests, outcomes, strict=True):
                if isinstance(outcome, Exception):
                    request.results.set_exception(outcome)
                else:
                    request.results.set_result(outcome)

    def _next_batch(self, timeout: float) -> list[_Request]:
        with self._arrival:
            if not self._arrival.wait_for(lambda: self._waiting, timeout):
                return []
            # Clients that were answered together come back together, but not at the same instant.
            self._arrival.wait_for(lambda: len(self._waiting) >= self._expected, _GATHERING_SECONDS)
            batch, size = list[_Request](), 0
            while self._waiting and (not batch or size + len(self._waiting[0].articles) <= _BATCH_ARTICLES):
                if (request := self._waiting.popleft()).results.set_running_or_notify_cancel():
                    batch.append(request)
                    size += len(request.articles)
            return batch


def _outcomes(requests: list[_Request], summarize: Summarize) -> list[list[Result] | Exception]:
    try:
        results = iter(_in_halves(summarize, [it for request in requests for it in request.articles]))
    except Exception as error:
        if len(requests) == 1:
            return [error]
        return [_outcomes([each], summarize)[0] for each in requests]  # One must not fail the others.
    return [list(itertools.islice(results, len(request.articles))) for request in requests]


def _in_halves(summarize: Summarize, articles: list[str]) -> list[Result]:
    """Runs the short articles beside the long ones. That pads less, and one search leaves cores idle."""
    if len(articles) < _HALVED_ARTICLES:
        return list(summarize(articles))
    order, middle = sorted(range(len(articles)), key=lambda at: len(articles[at])), len(articles) // 2
    with ThreadPoolExecutor(1) as pool:
        of_short = pool.submit(lambda: list(summarize([articles[at] for at in order[:middle]])))
        of_long = list(summarize([articles[at] for at in order[middle:]]))
    results = dict(zip(order, of_short.result() + of_long, strict=True))
    return [results[at] for at in range(len(articles))]
