"""Starts the corpus's servers, for the corpus and for any other test.

    with serving(Program("node", ms=4), tmp_path) as server:
        with Clients(server.address, server.load(connections=16)) as clients:
            ...

With its mode left out, a program is healthy, and spends `ms` on its loop for each request. So 4 ms
and 16 clients make requests queue for about 60 ms, or half that where there are two loops.
"""

import math
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from corpus import nginx
from support.cli import REPOSITORY, unavailable, wait_for
from support.clients import Load
from support.servers import free_port

SOURCES = Path(__file__).with_name("servers")
BUILT = REPOSITORY / "build/corpus"
JAVA_FLAGS = ["-XX:-UsePerfData", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
# Each is followed by MODE ADDRESS MS, and by the upstream's address if there is one.
COMMANDS = {
    "c": [BUILT / "readiness"],
    "io_uring": [BUILT / "uring"],
    "asyncio": [sys.executable, SOURCES / "server.py"],
    "uvloop": [sys.executable, SOURCES / "server.py"],
    "node": ["node", SOURCES / "server.js"],
    "node-current": [BUILT / "node-current", SOURCES / "server.js"],
    "tokio": [BUILT / "tokio-server"],
    "go": [BUILT / "go-server"],
    "java": ["java", *JAVA_FLAGS, "-cp", BUILT, "Server"],
}
RUNTIMES = (*COMMANDS, "nginx", "redis")


@dataclass(frozen=True)
class Program:
    runtime: str
    # Each server's source explains its modes. Some take several, with commas between.
    mode: str = "healthy"
    ms: float = 0
    # ipv4, ipv6 or unix. Tokio and Java have no unix.
    family: str = "ipv4"
    # Started first, and outside the server's family of processes, so it is not traced.
    upstream: "Program | None" = None

    @property
    def modes(self):
        return self.mode.split(",")


@dataclass
class Server:
    program: Program
    process: subprocess.Popen
    address: tuple | str
    upstream: "Server | None"

    @property
    def pid(self):
        return self.process.pid

    @property
    def address_text(self):
        return _as_text(self.address)

    def load(self, **options):
        """Clients that speak this server's protocol."""
        runtime, modes, ms = self.program.runtime, self.program.modes, self.program.ms
        spoken = {"tls": "tls" in modes, "greeting": "greets" in modes}
        if runtime == "nginx" or {"http", "backend"} & set(modes):
            spoken["protocol"] = "http"
        if runtime == "redis":
            spoken["protocol"] = "resp"
            spoken["request"] = b"DEBUG SLEEP %f\r\n" % (ms / 1000) if ms else None
        return Load(**spoken | options)


def _as_text(address):
    if isinstance(address, str):
        return address
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _redis_command(address):
    if isinstance(address, str):
        place = ["--port", 0, "--unixsocket", address]
    else:
        place = ["--bind", address[0], "--port", address[1]]
    return ["redis-server", *place, "--save", "", "--enable-debug-command", "yes"]


def _command(program, address, upstream, folder):
    if program.runtime == "redis":
        return _redis_command(address)
    if program.runtime == "nginx":
        rounds = math.ceil(program.ms)
        return nginx.command(program.modes, _as_text(address), rounds, upstream, folder)
    mode = program.mode + (",uvloop" if program.runtime == "uvloop" else "")
    words = [*COMMANDS[program.runtime], mode, _as_text(address), program.ms]
    return [*words, upstream] if upstream else words


def _listens(process, address, log):
    assert process.poll() is None, f"the server ended: {log.read_text()}"
    with suppress(OSError):
        if isinstance(address, tuple):
            socket.create_connection(address, timeout=5).close()
        else:
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(address)
        return True
    return False


@contextmanager
def serving(program, folder):
    """Yields the server once it listens, and ends it and its upstream after the block."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        upstream = program.upstream and stack.enter_context(
            serving(program.upstream, folder / "upstream")
        )
        host = {"ipv4": "127.0.0.1", "ipv6": "::1", "unix": None}[program.family]
        address = (host, free_port()) if host else str(folder / "socket")
        command = _command(program, address, upstream and upstream.address_text, folder)
        is_built = program.runtime != "java" or (BUILT / "Server.class").exists()
        if not (is_built and shutil.which(command[0])):
            unavailable(f"there is no {program.runtime} server; `scripts/setup --test` gets it")
        log = folder / "server.log"
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            wait_for(lambda: _listens(process, address, log))
            yield Server(program, process, address, upstream)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
