"""Starts the server of one run: the reference, or any command."""

import os
import resource
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from loopprof.addresses import format_address
from loopprof.collectors.errors import LoopprofError
from loopprof.lab.experiment.guarded import Guarded, guarded
from loopprof.lab.server import Server, ServerOptions, running_server
from loopprof.lab.server_stats import ServerStats
from loopprof.lab.specweb import write_file_set
from loopprof.runs.config import Config

_START_PATIENCE_S = 20


class Subject(Protocol):
    pid: int

    def sample(self) -> tuple[int | None, ServerStats | None]:
        """Its CPU time so far in nanoseconds, and its own counts. Fails if it has died."""


class _Reference:
    def __init__(self, server: Server) -> None:
        self.pid = server.pid
        self._server = server

    def sample(self) -> tuple[int | None, ServerStats | None]:
        stats = self._server.stats()
        return stats.cpu_ns, stats


class _Command:
    def __init__(self, program: Guarded, config: Config) -> None:
        self.pid = program.process.pid
        self._program = program
        self._config = config

    def _check_alive(self) -> None:
        if (status := self._program.process.poll()) is not None:
            raise LoopprofError(
                f"server {self._config.server} ended with status {status} "
                f"({self._program.last_words()}). It must stay in the foreground."
            )

    def wait_until_listening(self, port: int) -> None:
        deadline_s = time.monotonic() + _START_PATIENCE_S
        while time.monotonic() < deadline_s:
            self._check_alive()
            with suppress(OSError), socket.create_connection((self._config.bind, port), timeout=1):
                return
            time.sleep(0.02)
        address = format_address(self._config.bind, port)
        raise LoopprofError(
            f"server {self._config.server} did not listen on {address} "
            f"within {_START_PATIENCE_S} s. Check its command."
        )

    def sample(self) -> tuple[int | None, ServerStats | None]:
        self._check_alive()
        if sys.platform != "linux":
            return None, None
        ticks = 0
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                fields = path.read_bytes().rpartition(b")")[2].split()
                # Each process of its session, with the children that it has reaped.
                if int(fields[3]) == self.pid:
                    ticks += sum(map(int, fields[11:15]))
        return ticks * 1_000_000_000 // os.sysconf("SC_CLK_TCK"), None


def _start_command(stack: ExitStack, config: Config, port: int, root: Path) -> Subject:
    values = {"port": port, "bind": config.bind, "root": root}
    values |= {"mechanism": config.mechanism, "accept_limit": config.accept_limit}
    words = list(config.command)
    for key, value in values.items():
        words = [word.replace(f"{{{key}}}", str(value)) for word in words]
    server = _Command(stack.enter_context(guarded(words)), config)
    server.wait_until_listening(port)
    return server


def _start_reference(stack: ExitStack, config: Config, port: int, root: Path) -> Subject:
    options = ServerOptions(
        mechanism=config.mechanism,
        listen=format_address(config.bind, port),
        root=root,
        accept_limit=config.accept_limit,
        backlog=config.backlog,
        threads=config.threads,
        sendfile=config.sendfile,
    )
    return _Reference(stack.enter_context(running_server(options)))


@contextmanager
def serving(config: Config, port: int) -> Iterator[Subject]:
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="loopprof-")))
        # A server may drop its privilege before it reads the files.
        root.chmod(0o755)
        if config.workload == "specweb":
            write_file_set(root)
        server = (_start_command if config.command else _start_reference)(stack, config, port, root)
        if config.signal_queue:
            resource.prlimit(server.pid, resource.RLIMIT_SIGPENDING, (config.signal_queue,) * 2)
        yield server
