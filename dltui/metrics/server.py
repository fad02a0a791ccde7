"""Answering scrapes with the figures that were last published, so that no scrape waits for /proc or for a disk."""

from __future__ import annotations

import errno
import ipaddress
import re
import socket
import threading
import time
from collections.abc import Iterable
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import CollectorRegistry, Metric, make_wsgi_app

from dltui.model.errors import UsageError

STALE_S = 60
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\[\]\s]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
_HIGHEST_PORT = 65535
_REFUSALS = {
    errno.EADDRINUSE: "that port is in use, perhaps by another `dltui metrics`. Choose another with --listen",
    errno.EADDRNOTAVAIL: "that is not an address of this machine",
    errno.EACCES: "this user may not take that port. Choose one from 1024 up",
}


def _host_and_port(address: str) -> tuple[str, int]:
    """An empty host is refused, as it would open the port to the network without saying so."""
    found = _ADDRESS.fullmatch(address)
    if not found:
        raise UsageError(f"--listen takes HOST:PORT, such as 127.0.0.1:9477, [::1]:9477 or 0.0.0.0:9477: '{address}'")
    if int(found["port"]) > _HIGHEST_PORT:
        raise UsageError(f"cannot listen on {address}: the highest port is {_HIGHEST_PORT}")
    return found["ipv6"] or found["host"], int(found["port"])


class _Handler(WSGIRequestHandler):
    timeout = 10  # A client that falls silent must not keep its thread for ever.

    def handle(self) -> None:
        try:
            super().handle()
        except OSError:
            self.close_connection = True

    def log_message(self, format: str, *arguments: Any) -> None:
        """A line for each scrape would bury the few that matter."""


class MetricsServer(ThreadingMixIn, WSGIServer):
    """prometheus_client's own server has no timeout for its clients, and asks DNS for its name."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, address: str) -> None:
        host, port = _host_and_port(address)
        self._published: tuple[float, list[Metric]] = (time.monotonic(), [])
        self._serving = threading.Thread(target=self.serve_forever, daemon=True)
        try:
            self.address_family, _, _, _, resolved = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            super().__init__(resolved, _Handler)  # type: ignore[arg-type]
        except UnicodeError:
            raise UsageError(f"cannot listen on {address}: that is not a host's name") from None
        except OSError as error:
            raise UsageError(f"cannot listen on {address}: {_REFUSALS.get(error.errno or 0, error.strerror)}") from None
        registry = CollectorRegistry()
        registry.register(self)
        self._expose = make_wsgi_app(registry)
        self.set_app(self._answer)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def server_close(self) -> None:
        if self._serving.is_alive():
            self.shutdown()
        super().server_close()

    @property
    def url(self) -> str:
        host = self.server_name
        if self.address_family == socket.AF_INET6:
            host = f"[{host}]"
        return f"http://{host}:{self.server_port}/metrics"

    @property
    def is_on_loopback(self) -> bool:
        return ipaddress.ip_address(self.server_name).is_loopback

    def start(self) -> None:
        self._serving.start()

    def publish(self, families: list[Metric]) -> None:
        self._published = time.monotonic(), families

    def collect(self) -> list[Metric]:
        return self._published[1]

    def _answer(self, request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        """Old figures would pass for present ones, so the scrape fails, and Prometheus's `up` shows it."""
        age_s = time.monotonic() - self._published[0]
        if age_s > STALE_S:
            start_response("503 Service Unavailable", [("Content-Type", "text/plain")])
            return [f"dltui has not finished a look at the jobs for {age_s:.0f} s. Storage may hang.\n".encode()]
        return self._expose(request, start_response)
