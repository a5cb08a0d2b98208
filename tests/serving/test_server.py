"""The server around a made-up model, and the command in a process of its own."""

import http.client
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import tfpipe
from tfpipe.serving import app, backlog
from tfpipe.serving.server import Server

RUN = Path(__file__).parents[1] / "stored" / "v3" / "run"


def ask(url, path="/summarize", body=None, method=None):
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        sent = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request(method or ("GET" if body is None else "POST"), path, sent)
        response = connection.getresponse()
        return response.status, json.load(response)


def wait_for(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.005)


class Model:
    """It notes its batches, and waits while `may_go` is clear."""

    def __init__(self):
        self.batches, self.may_go = [], threading.Event()
        self.may_go.set()

    def __call__(self, articles):
        self.batches.append(articles)
        assert self.may_go.wait(60)
        if "poison" in articles:
            raise ValueError(articles)
        return [{"summary": article.upper(), "truncated": False} for article in articles]


def serve(client):
    """Runs a server in the main thread, as the command does, until `client(server, model)` has ended."""
    model, usual = Model(), signal.getsignal(signal.SIGTERM)

    def use():
        try:
            wait_for(lambda: ask(server.url, "/health")[0] == 200)
            model.batches.clear()
            client(server, model)
        finally:
            model.may_go.set()
            if signal.getsignal(signal.SIGTERM) is not usual:
                signal.raise_signal(signal.SIGTERM)

    with Server("127.0.0.1", 0) as server, ThreadPoolExecutor() as pool:
        assert ask(server.url, "/health")[0] == ask(server.url, body={"articles": ["a"]})[0] == 503
        used = pool.submit(use)
        server.run(model)
        used.result()


def sent_while_busy(server, model, pool, lists):
    """The first is with the model, and the others wait."""
    model.may_go.clear()
    answers = [pool.submit(ask, server.url, body={"articles": lists[0]})]
    wait_for(lambda: model.batches)
    answers += [pool.submit(ask, server.url, body={"articles": each}) for each in lists[1:]]
    wait_for(lambda: len(server._backlog._waiting) == len(lists) - 1)
    return answers


def texts(answer):
    status, body = answer.result()
    return [each["summary"] for each in body["summaries"]] if status == 200 else status


def test_waiting_requests_share_a_batch_and_a_full_queue_is_refused(monkeypatch):
    def client(server, model):
        with ThreadPoolExecutor(4) as pool:
            answers = sent_while_busy(server, model, pool, [["a"], ["b", "é"], ["d"], ["e", ""]])
            status, body = ask(server.url, body={"articles": ["f"]})
            assert (status, ask(server.url, "/health")[0]) == (503, 200)
            assert "queue is full" in body["error"]
            model.may_go.set()
        assert list(map(texts, answers)) == [["A"], ["B", "É"], ["D"], ["E", ""]]
        assert list(map(len, model.batches)) == [1, 5]

    monkeypatch.setattr(backlog, "MAX_WAITING_ARTICLES", 5)
    serve(client)


def test_a_large_batch_is_halved_by_length_and_keeps_its_order():
    def client(server, model):
        articles = ["a" * length for length in (5, 1, 8, 3, 9, 2, 7, 4, 6)]
        _, answer = ask(server.url, body={"articles": articles})
        assert [each["summary"].lower() for each in answer["summaries"]] == articles
        assert sorted(model.batches) == [sorted(articles)[:4], sorted(articles)[4:]]

    serve(client)


def test_an_article_that_fails_the_model_fails_no_other_and_is_not_logged(capfd, caplog):
    def client(server, model):
        with ThreadPoolExecutor(3) as pool:
            answers = sent_while_busy(server, model, pool, [["a"], ["poison"], ["c"]])
            model.may_go.set()
        assert list(map(texts, answers)) == [["A"], 500, ["C"]]

    serve(client)
    told = capfd.readouterr().err + caplog.text
    assert "ValueError" in told
    assert "poison" not in told


def test_a_request_whose_client_has_left_is_not_summarised():
    def client(server, model):
        with ThreadPoolExecutor(1) as pool:
            sent_while_busy(server, model, pool, [["a"]])
            with closing(http.client.HTTPConnection(*server._socket.getsockname())) as impatient:
                impatient.request("POST", "/summarize", json.dumps({"articles": ["b"]}))
                wait_for(lambda: server._backlog._waiting)
            wait_for(server._backlog._waiting[0].results.cancelled)
            model.may_go.set()
        assert ask(server.url, body={"articles": ["c"]})[0] == 200
        assert model.batches == [["a"], ["c"]]

    serve(client)


def test_sigterm_lets_accepted_requests_finish():
    def client(server, model):
        with ThreadPoolExecutor(2) as pool:
            answers = sent_while_busy(server, model, pool, [["a"], ["b"]])
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
            wait_for(lambda: not server._http.servers[0].is_serving())
            model.may_go.set()
        assert list(map(texts, answers)) == [["A"], ["B"]]

    serve(client)


def test_bad_requests_are_told_why_and_never_reach_the_model(monkeypatch):
    cases = [
        (b'{"articles": ["secret', 400, "not JSON"),
        (b'{"articles": ["secret \xff"]}', 400, "UTF-8"),
        (rb'{"articles": ["secret \ud83d"]}', 400, "not JSON"),
        (b"[" * 900, 400, "not JSON"),
        (b"", 400, "not JSON"),
        (["secret"], 422, "The body"),
        ({"articles": "secret"}, 422, "articles"),
        ({"articles": ["secret", 7]}, 422, "articles.1"),
        ({"articles": ["secret"], "beams": 2}, 422, "beams"),
        ({"articles": [""] * 129}, 413, "128 articles"),
        ({"articles": ["secret" * 200]}, 413, "above the limit"),
        (iter([b"secret" * 100] * 2), 413, "above the limit"),  # In chunks, with no length.
    ]

    def client(server, model):
        for body, status, reason in cases:
            found, answer = ask(server.url, body=body)
            assert (found, reason in answer["error"], "secret" in answer["error"]) == (status, True, False), (
                body
            )
        assert (ask(server.url)[0], ask(server.url, "/")[0]) == (405, 404)
        with socket.create_connection(server._socket.getsockname()) as stalled:
            stalled.sendall(b"POST /summarize HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")
            assert b" 408 " in stalled.recv(100)
        assert ask(server.url, body={"articles": []}) == (200, {"summaries": []})
        assert not model.batches

    monkeypatch.setattr(app, "MAX_BODY_BYTES", 1000)
    monkeypatch.setattr(app, "MAX_UPLOAD_SECONDS", 1)
    serve(client)


def test_a_port_in_use_and_an_empty_host_are_refused():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(tfpipe.ConfigError, match="another --port"),
    ):
        Server(*taken.getsockname())
    with pytest.raises(tfpipe.ConfigError, match="--host is empty"):
        Server("", 0)


@pytest.mark.slow
def test_the_command_is_on_loopback_logs_no_article_and_ends_well():
    command = [sys.executable, "-m", "tfpipe", "serve", RUN, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = process.stdout.readline().split()[2].rstrip(".")
            assert url.startswith("http://127.0.0.1:")
            wait_for(lambda: ask(url, "/health")[0] == 200)
            _, answer = ask(url, body={"articles": ["Xq beat Yy in the final.", "Xq " * 500]})
        finally:
            process.terminate()
        assert (process.wait(), "Xq" in process.stdout.read()) == (0, False)
    assert answer["summaries"][0] == {"summary": "Xq won the final.", "truncated": False}
    assert answer["summaries"][1]["truncated"]
