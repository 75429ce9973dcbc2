"""What the tests of the reference server and its client share."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from support.processes import state_of

REPOSITORY = Path(__file__).parents[2]
THREADED = ["knot-c", "knot-a"]
LINUX_MECHANISMS = [
    *["select", "poll", "epoll-lt", "epoll-et", "epoll2", "epoll-ctlv"],
    *["rtsig", "signalfd", "libevent", "io-uring", *THREADED],
]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
LOOPPROF = [sys.executable, "-m", "loopprof"]


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def loopprof(*arguments):
    command = [*LOOPPROF, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)


def build(folder, *definitions):
    """Builds both programs with the project's own CMake files, and returns their folder."""
    run("cmake", "-GNinja", "-S", REPOSITORY, "-B", folder, "-DLOOPPROF_WERROR=ON", *definitions)
    run("cmake", "--build", folder, "--target", "loopprof-server", "loopprof-load")
    return folder / "server-under-test"


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


def settled(server):
    """The server's figures, once it has closed every connection that it accepted."""
    eventually(lambda: (stats := server.stats()).closed == stats.accepted)
    return server.stats()


def descriptor_count(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        eventually(
            lambda: {state_of(task) for task in Path(f"/proc/{pid}/task").iterdir()} == {"T"}
        )
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def alphabet(size):
    return (b"abcdefghijklmnopqrstuvwxyz" * (size // 26 + 1))[:size]


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode()


def echo(body):
    return b"POST /echo HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


class Peer:
    """A raw connection to the server."""

    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self.send = self.socket.sendall

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stream.close()
        self.socket.close()

    def head(self):
        status = int(self.stream.readline().split()[1])
        return status, http.client.parse_headers(self.stream)

    def reply(self):
        status, headers = self.head()
        return status, self.stream.read(int(headers["Content-Length"]))

    def ask(self, request):
        self.send(request)
        return self.reply()

    def is_at_end(self):
        return self.stream.read(1) == b""
