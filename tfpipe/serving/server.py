"""uvicorn in a thread of its own, and the model in the main one, which gets the signals."""

import ipaddress
import signal
import socket
import threading
from typing import Self

import uvicorn

from tfpipe.core.errors import ConfigError
from tfpipe.core.progress import console, log
from tfpipe.serving.app import make_app
from tfpipe.serving.backlog import Backlog, Summarize

_POLL_SECONDS = 0.1
_PARTING_SECONDS = 1


class Server:
    """A context manager. It answers from the start, so that a health check can see the model load."""

    def __init__(self, host: str, port: int) -> None:
        self._socket = _listen(host, port)
        address, port = self._socket.getsockname()[:2]
        self.url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        if not ipaddress.ip_address(address).is_loopback:
            log.warning(
                "Anyone who can reach %s can use the model: there is no password, and no TLS.", self.url
            )
        self._backlog, self._warm = Backlog(), threading.Event()
        app = make_app(self._backlog, self._warm)
        self._http = uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False, lifespan="off"))
        self._thread = threading.Thread(target=self._http.run, args=([self._socket],), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.should_exit = self._http.force_exit = True
        self._thread.join(_PARTING_SECONDS)
        self._socket.close()

    def run(self, summarize: Summarize) -> None:
        """Returns after SIGTERM or Ctrl-C, once each request that was accepted is answered."""
        list(summarize(["This is an article."]))  # The first call builds the model's graph.
        usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

        def stop(*_: object) -> None:
            self._http.should_exit = True
            for number, handler in usual.items():  # A second signal does not wait.
                signal.signal(number, handler)

        for number in usual:
            signal.signal(number, stop)
        self._warm.set()
        console.print("Ready.")
        while self._thread.is_alive():
            self._backlog.work(summarize, _POLL_SECONDS)


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():  # As from a variable that is not set. The system would take it for all addresses.
        raise ConfigError("--host is empty. Give an address, such as 127.0.0.1.")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {cause}.\nGive another --port or --host."
        ) from None
    # Or each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
