"""Times `tfpipe serve` on loopback for one client and for many, and checks its answers and its memory.

python -m benchmarks.serving RUN FILE [--articles 256] [--clients 16] [--rounds 3]
"""

import argparse
import http.client
import itertools
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any

import psutil

from tfpipe.files.options import ReadOptions
from tfpipe.pairs.articles import from_files
from tfpipe.serving.app import MAX_ARTICLES, MAX_BODY_BYTES

_TFPIPE = [sys.executable, "-m", "tfpipe"]
_BAD_BODIES = [
    b'{"articles": ["cut off',
    b"\xff\xfe",
    b"[" * 100_000,
    b'{"articles": "no list"}',
    b'{"articles": [null]}',
    b'{"article": ["a"]}',
    json.dumps({"articles": ["a"] * (MAX_ARTICLES + 1)}).encode(),
    json.dumps({"articles": ["a " * MAX_BODY_BYTES]}).encode(),
]
_BAD_REQUESTS = 200


@contextmanager
def serving(run: str) -> Iterator[tuple[int, psutil.Process]]:
    """Yields the port of a warm server, and its process."""
    with subprocess.Popen(
        [*_TFPIPE, "serve", run, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            told = "".join(itertools.takewhile(lambda line: line != "Ready.\n", server.stderr or ()))
            if server.poll() is not None or not (port := re.search(r"127.0.0.1:(\d+)", told)):
                raise RuntimeError(told)
            yield int(port[1]), psutil.Process(server.pid)
        finally:
            server.terminate()


def post(connection: http.client.HTTPConnection, body: bytes) -> tuple[int, Any]:
    with suppress(ConnectionError):  # A refusal can come before the body's end.
        connection.request("POST", "/summarize", body)
    response = connection.getresponse()
    return response.status, json.load(response)


def summaries(port: int, articles: Sequence[str], clients: int) -> list[str]:
    """Each client sends one article at a time, and waits for its answer."""
    waiting, found = iter(enumerate(articles)), [""] * len(articles)

    def client(_: int) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for at, article in waiting:
                status, answer = post(connection, json.dumps({"articles": [article]}).encode())
                if status != 200:
                    raise RuntimeError(f"{status}: {answer}")
                found[at] = answer["summaries"][0]["summary"]

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    return found


def refusals(port: int) -> int:
    count = 0
    for body in itertools.islice(itertools.cycle(_BAD_BODIES), _BAD_REQUESTS):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            count += 400 <= post(connection, body)[0] < 500
    return count


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run")
    parser.add_argument("file", help="records with articles")
    parser.add_argument("--articles", type=int, default=256)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    articles = [it["article"] for it in itertools.islice(from_files(args.file, ReadOptions()), args.articles)]
    articles = [" ".join(article.split()) for article in articles]  # One a line, for `summarize`.
    printed = subprocess.check_output([*_TFPIPE, "summarize", args.run], input="\n".join(articles), text=True)
    expected, answers = printed.splitlines(), []
    speeds: dict[int, list[float]] = {1: [], args.clients: []}
    with serving(args.run) as (port, process):
        for _, clients in itertools.product(range(args.rounds), speeds):
            start = time.perf_counter()
            answers.append(summaries(port, articles, clients))
            speeds[clients].append(len(articles) / (time.perf_counter() - start))
        before = process.memory_info().rss
        refused = refusals(port)
        after = process.memory_info().rss
        later = summaries(port, articles, args.clients)
    figures = {
        "summaries_per_second": {clients: statistics.median(each) for clients, each in speeds.items()},
        "gain": statistics.median(
            many / one for one, many in zip(speeds[1], speeds[args.clients], strict=True)
        ),
        "same_as_summarize": statistics.mean(
            found == right for each in answers for found, right in zip(each, expected, strict=True)
        ),
        "bad_requests_refused": refused,
        "megabytes_before_and_after": [round(before / 1e6), round(after / 1e6)],
        "same_afterwards": later == expected,
    }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
