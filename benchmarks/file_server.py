"""A folder over HTTP on loopback, with ranges, ETags and an index. It can be slow, or fail on purpose."""

import itertools
import re
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit


class Served(NamedTuple):
    method: str
    path: str
    bytes: int


class FileServer(ThreadingHTTPServer):
    """`fault` says by a request's number what befalls it: "drop", "stall", "cut", a status, or None."""

    request_queue_size = 256

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.delay, self.stall_seconds, self.gives_ranges = 0.0, 1.0, True
        self.fault: Callable[[int], str | int | None] = lambda number: None
        self.served: list[Served] = []
        self.numbers = itertools.count()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up when they have what they want."""


@contextmanager
def serving(folder: Path) -> Iterator[FileServer]:
    with FileServer(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: FileServer

    def do_GET(self) -> None:
        fault, name = self.server.fault(next(self.server.numbers)), unquote(urlsplit(self.path).path)
        time.sleep(self.server.stall_seconds if fault == "stall" else self.server.delay)
        if fault in ("drop", "stall"):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        status, headers, body = (fault, {}, b"") if isinstance(fault, int) else self._answer(name)
        self.send_response(status)
        for header, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(header, str(value))
        self.server.served.append(Served(self.command, name, len(body)))
        self.end_headers()
        self.close_connection = fault == "cut"
        with suppress(OSError):
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET

    def log_message(self, *arguments: Any) -> None:
        pass

    def _answer(self, name: str) -> tuple[int, dict[str, Any], bytes]:
        path = self.server.folder / name.lstrip("/")
        if ".." in path.parts or not path.exists():
            return 404, {}, b""
        if path.is_dir():
            links = (f'<a href="{quote(it.name)}{"/" * it.is_dir()}">.</a>' for it in sorted(path.iterdir()))
            index = "\n".join(['<a href="../">up</a> <a href="?C=N">sort</a>', *links]).encode()
            return 200, {"Content-Type": "text/html"}, index if self.command == "GET" else b""
        size, status = path.stat().st_size, 200
        headers: dict[str, Any] = {"ETag": f'"{path.stat().st_mtime_ns:x}"'}
        start, end = 0, size
        if self.server.gives_ranges and (
            span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        ):
            status, start, end = 206, int(span[1]), min(int(span[2]) + 1, size)
            if start >= size:
                return 416, {}, b""
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        if self.command == "HEAD":
            return status, headers | {"Content-Length": end - start}, b""
        with path.open("rb") as file:
            file.seek(start)
            return status, headers, file.read(end - start)
