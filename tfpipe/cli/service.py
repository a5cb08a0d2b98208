"""`tfpipe service`: the servers of a tf.data service."""

import contextlib
import importlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Annotated

import typer
from typer import Option

from tfpipe.cli.flags import DropsNoRepeat, OpenToNetwork
from tfpipe.core.errors import ConfigError

_DISPATCHER_WAIT_SECONDS = 30

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Run a tf.data service, whose workers encode for `train --service`. For private networks only.",
)

Port = Annotated[int, Option(metavar="N", min=0, max=65_535, help="0 takes any free one.")]


@app.command(cls=DropsNoRepeat)
def dispatcher(port: Port = 5050, open_to_network: OpenToNetwork = False) -> None:
    """Share the work out among the workers."""
    _require_consent(open_to_network)
    import tensorflow as tf

    service = tf.data.experimental.service
    with _starting(port):
        server = service.DispatchServer(service.DispatcherConfig(port))
    _serve(f"The dispatcher is at {server.target.removeprefix('grpc://')}")


@app.command(cls=DropsNoRepeat)
def worker(
    dispatcher: Annotated[str, Option(metavar="ADDRESS", help="Its HOST:PORT.")],
    port: Port = 0,
    host: Annotated[
        str, Option(metavar="NAME", help="The name by which clients reach this machine.")
    ] = "localhost",
    open_to_network: OpenToNetwork = False,
) -> None:
    """Read and encode. It needs the data and TFPIPE_CACHE at the same paths as the client has them."""
    _require_consent(open_to_network)
    import tensorflow as tf

    from tfpipe.loader.service import is_listening, require_dispatcher

    deadline = time.monotonic() + _DISPATCHER_WAIT_SECONDS
    while not is_listening(dispatcher) and time.monotonic() < deadline:
        time.sleep(0.2)
    require_dispatcher(dispatcher)
    service = tf.data.experimental.service
    config = service.WorkerConfig(
        dispatcher.removeprefix("grpc://"), f"{host}:%port%", port, heartbeat_interval_ms=500
    )
    with _starting(port):
        _server = service.WorkerServer(config)  # It stops when it is collected.
    _serve(f"The worker has joined {dispatcher}")


def _require_consent(open_to_network: bool) -> None:
    if not open_to_network:
        raise ConfigError(
            "TensorFlow's server listens on every interface, with no authentication, so anyone who can reach "
            "this machine can run code on it.\nOn a private network, pass --open-to-network."
        )


@contextlib.contextmanager
def _starting(port: int) -> Iterator[None]:
    import tensorflow as tf

    with contextlib.suppress(ImportError):
        importlib.import_module("tensorflow_text")  # Both servers must know the tokenizers' operations.
    try:
        yield
    except tf.errors.OpError as error:
        raise ConfigError(
            f"The server cannot start on port {port} ({error.message}).\nTry another --port."
        ) from None


def _serve(announcement: str) -> None:
    print(announcement, flush=True)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # An orderly stop can wait for ever for a peer that has gone.
    threading.Event().wait()
