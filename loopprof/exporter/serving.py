"""The HTTP server that Prometheus scrapes."""

import errno
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector
from prometheus_client.registry import Collector

from loopprof.addresses import format_address
from loopprof.collectors.errors import LoopprofError

_FIXES = {
    errno.EADDRINUSE: "Give --listen another port, or 0 for any. `ss -ltnp` shows what has it.",
    errno.EACCES: "Give --listen a port above 1023.",
}
_POLL_S = 0.2


class _Handler(MetricsHandler):
    # A client that says nothing must not keep its thread for ever.
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # a scraper that gave up
            super().handle()


class _Server(socketserver.ThreadingTCPServer):
    """Not http.server's, which looks up its own name in the DNS before it listens."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, registry: CollectorRegistry) -> None:
        # IPv4 first, so that `localhost` is where 127.0.0.1 would be.
        self.address_family, *_, address = min(
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda found: found[0]
        )
        super().__init__(address, _Handler.factory(registry))  # type: ignore[arg-type]


@contextmanager
def serving(collector: Collector, host: str, port: int) -> Iterator[tuple[str, int]]:
    """Answers scrapes during the block. Yields the address and the port that it took."""
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)
    try:
        server = _Server(host, port, registry)
    except (OSError, UnicodeError) as error:
        fix = _FIXES.get(getattr(error, "errno", 0), "Give --listen an address of this host.")
        cause = getattr(error, "strerror", "that is not a host name")
        raise LoopprofError(
            f"cannot listen on {format_address(host, port)}: {cause}. {fix}"
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(_POLL_S,), daemon=True).start()
        try:
            yield server.socket.getsockname()[:2]
        finally:
            server.shutdown()
