"""Starts, samples and stops the reference server."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from loopprof.collectors.bundled import bundled_file
from loopprof.lab.program import Program, flags_of, running_program
from loopprof.lab.server_stats import ServerStats


class ServerOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The flags of `loopprof server`. None leaves the choice to the server."""

    mechanism: str | None = None
    listen: str = "127.0.0.1:0"
    root: Path | None = None
    accept_limit: int | str | None = None
    backlog: int | None = None
    max_connections: int | None = None
    workers: int | None = None
    reuse_port: bool = False
    threads: int | None = None
    sendfile: bool = False
    cpu: int | None = None
    self_timing: bool = False


class Server:
    """A reference server that is listening."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.pid = program.pid
        self.address = program.wait_until_ready("listening on ")
        self.port = int(self.address.rpartition(":")[2])
        self.url = f"http://{self.address}"

    def stats(self) -> ServerStats:
        """Its running totals now. The main thread answers, so no serving thread makes a call."""
        self._program.send_signal(signal.SIGUSR1)
        return msgspec.json.decode(self._program.read_line(), type=ServerStats)


def server_executable() -> Path:
    return bundled_file("bin/loopprof-server")


def available_mechanisms() -> list[str]:
    return subprocess.check_output([server_executable(), "--list"], text=True).split()


@contextmanager
def running_server(
    options: ServerOptions | None = None, *, executable: Path | None = None
) -> Iterator[Server]:
    """Runs the server, by default on a free loopback port, until the block ends."""
    command = [str(executable or server_executable()), *flags_of(options or ServerOptions())]
    with running_program(command) as program:
        yield Server(program)
