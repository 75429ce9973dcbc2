"""Clients that time every request, as a witness that owes nothing to loopprof.

    with Clients(("127.0.0.1", port), Load(connections=8, think_s=0.01)) as clients:
        clients.open()  # Optional: connect now, before a recording attaches.
        clients.run(2)
        (figures,) = clients.finish()

One thread drives every connection, with one request at a time on each. A request's latency runs
from just before its send to the arrival of its reply's last byte. On TCP and UDP the kernel stamps
that arrival, so a busy client adds nothing. On a Unix socket it is when the client woke.
"""

import heapq
import itertools
import math
import os
import random
import re
import select
import socket
import ssl
import struct
import time
from contextlib import suppress
from dataclasses import dataclass, field

SO_TIMESTAMPNS = 35
TIMESPEC = struct.Struct("qq")
REQUESTS = {
    "line": b"hello\n",
    "stream": b"hello\n",
    "http": b"GET / HTTP/1.1\r\nHost: test\r\n\r\n",
    "resp": b"PING\r\n",
}


@dataclass(frozen=True, kw_only=True)
class Load:
    """A group of like clients."""

    # line, http, resp, stream (one request, whose reply never ends) or udp (to an echo server).
    protocol: str = "line"
    request: bytes | None = None
    connections: int = 4
    # For each connection. One that has made them all stays open.
    requests: int | None = None
    # The mean pause after a reply. Each is 0.5 to 1.5 times this, lest clients move in step.
    think_s: float = 0
    # When the first request goes, from the start of the run.
    start_s: float = 0
    # A new connection for each request.
    reconnect: bool = False
    tls: bool = False
    # The server speaks first, with one line.
    greeting: bool = False
    read_bytes_per_s: int | None = None
    # For udp: how many datagrams go at once.
    burst: int = 1
    # While any socket asks for stamps, the kernel stamps every packet on the host.
    kernel_stamps: bool = True


@dataclass
class Figures:
    """What one group saw. Bytes are those on the wire, less greetings and TLS handshakes."""

    latencies_ns: list[int] = field(default_factory=list)
    # How long each request had waited when its connection broke or the run ended.
    unanswered_ns: list[int] = field(default_factory=list)
    sent_bytes: int = 0
    received_bytes: int = 0
    connects: int = 0
    connect_max_ns: int = 0
    # Refused or broken connections, replies that report an error, and datagrams with no echo.
    failures: int = 0

    @property
    def count(self):
        return len(self.latencies_ns)

    @property
    def mean_ns(self):
        return sum(self.latencies_ns) / self.count if self.count else None

    @property
    def longest_wait_ns(self):
        return max([self.connect_max_ns, *self.latencies_ns, *self.unanswered_ns])

    def percentile_ns(self, percent):
        rank = max(math.ceil(self.count * percent / 100), 1)
        return sorted(self.latencies_ns)[rank - 1] if self.count else None


def _http_is_whole(reply):
    if (head_end := reply.find(b"\r\n\r\n")) < 0:
        return False
    if length := re.search(rb"(?i)\ncontent-length: *(\d+)", reply[:head_end]):
        return len(reply) >= head_end + 4 + int(length[1])
    return reply.endswith(b"\r\n0\r\n\r\n")


def _resp_is_whole(reply):
    at, missing = 0, 1
    while missing:
        if (end := reply.find(b"\r\n", at)) < 0:
            return False
        kind, text = reply[at : at + 1], reply[at + 1 : end]
        at, missing = end + 2, missing - 1
        if kind == b"*":
            missing += max(int(text), 0)
        elif kind == b"$" and int(text) >= 0:
            at += int(text) + 2
    return len(reply) >= at


IS_WHOLE = {
    "line": lambda reply: reply.endswith(b"\n"),
    "stream": lambda reply: False,
    "http": _http_is_whole,
    "resp": _resp_is_whole,
}
ERROR_REPLY = re.compile(rb"error|-|HTTP/1\.. [45]")


@dataclass(frozen=True)
class _Ready:
    """What a client yields to wait for its socket. To sleep, it yields a number of seconds."""

    events: int


READABLE, WRITABLE = _Ready(select.EPOLLIN), _Ready(select.EPOLLOUT)


class _Client:
    """One connection. Its generators yield whenever they must wait."""

    def __init__(self, group, load, figures, seed):
        self.group, self.load, self.figures = group, load, figures
        self.random = random.Random(seed)
        self.socket = self.tls = self.sent_ns = self.connecting_ns = None
        self.is_waiting = False

    def close(self):
        if self.socket:
            self.socket.close()
        self.socket = self.tls = None

    def give_up(self):
        if self.connecting_ns:
            self._count_connect_time()
        if self.sent_ns and self.load.protocol != "stream":
            self.figures.unanswered_ns.append(time.time_ns() - self.sent_ns)
        self.sent_ns = None
        self.close()

    def _count_connect_time(self):
        taken_ns, self.connecting_ns = time.time_ns() - self.connecting_ns, None
        self.figures.connect_max_ns = max(self.figures.connect_max_ns, taken_ns)

    def _make_socket(self, kind):
        address = self.group.address
        if isinstance(address, tuple):
            self.socket = socket.socket(socket.AF_INET6 if ":" in address[0] else -1, kind)
            self.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, self.load.kernel_stamps)
            if kind == socket.SOCK_STREAM:
                self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        else:
            self.socket = socket.socket(socket.AF_UNIX, kind)
        if self.load.read_bytes_per_s:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        self.socket.setblocking(False)

    def _connect(self):
        self._make_socket(socket.SOCK_STREAM)
        self.connecting_ns = time.time_ns()
        try:
            self.socket.connect(self.group.address)
        except BlockingIOError:
            # On a Unix socket this means that the listener's queue is full.
            if self.socket.family == socket.AF_UNIX:
                raise
            yield WRITABLE
            if error := self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(error, os.strerror(error)) from None
        if self.load.tls:
            yield from self._shake_hands()
        while self.load.greeting and not (yield from self._receive())[0].endswith(b"\n"):
            pass
        self._count_connect_time()
        self.figures.connects += 1

    def _shake_hands(self):
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = self.group.tls_context.wrap_bio(self.incoming, self.outgoing)
        while True:
            with suppress(ssl.SSLWantReadError):
                self.tls.do_handshake()
                break
            yield from self._send(self.outgoing.read())
            self.incoming.write((yield from self._receive())[0])
        yield from self._send(self.outgoing.read())

    def _send(self, data):
        while data:
            try:
                data = data[self.socket.send(data) :]
            except BlockingIOError:
                yield WRITABLE

    def _read(self, size):
        """Returns some bytes, and when the last of them arrived."""
        data, stamps, _, _ = self.socket.recvmsg(size, socket.CMSG_SPACE(TIMESPEC.size))
        if not stamps:
            return data, self.group.woke_ns
        seconds, nanoseconds = TIMESPEC.unpack(stamps[0][2])
        return data, seconds * 10**9 + nanoseconds

    def _receive(self):
        yield READABLE
        data, arrived_ns = self._read(1 << 16)
        if not data:
            raise ConnectionResetError("the server closed the connection")
        return data, arrived_ns

    def _decrypt(self, data):
        self.incoming.write(data)
        plain = b""
        with suppress(ssl.SSLWantReadError):
            while piece := self.tls.read(1 << 16):
                plain += piece
        return plain

    def _ask(self, request, figures):
        if self.tls:
            self.tls.write(request)
            request = self.outgoing.read()
        reply, is_whole = bytearray(), IS_WHOLE[self.load.protocol]
        self.sent_ns = time.time_ns()
        yield from self._send(request)
        figures.sent_bytes += len(request)
        while not is_whole(reply):
            data, arrived_ns = yield from self._receive()
            figures.received_bytes += len(data)
            reply += self._decrypt(data) if self.tls else data
            if self.load.read_bytes_per_s:
                yield len(data) / self.load.read_bytes_per_s
        figures.latencies_ns.append(arrived_ns - self.sent_ns)
        figures.failures += bool(ERROR_REPLY.match(reply))
        self.sent_ns = None

    def _think_s(self):
        return self.load.think_s * self.random.uniform(0.5, 1.5)

    def _turns(self):
        turns = itertools.count() if self.load.requests is None else range(self.load.requests)
        return itertools.takewhile(lambda _: not self.group.is_ending, turns)

    def open(self):
        """Connects, and makes one plain request that is not counted."""
        if self.load.reconnect or self.load.protocol in ("udp", "stream"):
            return
        yield from self._connect()
        yield from self._ask(REQUESTS[self.load.protocol], Figures())
        self.figures.connects = self.figures.connect_max_ns = 0

    def converse(self):
        request = self.load.request or REQUESTS[self.load.protocol]
        if not self.socket and not self.load.reconnect:
            yield from self._surviving(self._connect())
        yield self.load.start_s
        for _ in self._turns():
            yield from self._surviving(self._turn(request))
            if self.load.reconnect:
                self.close()
            if self.load.think_s:
                yield self._think_s()

    def _turn(self, request):
        if not self.socket:
            yield from self._connect()
        yield from self._ask(request, self.figures)

    def _surviving(self, steps):
        try:
            yield from steps
        except OSError:
            self.figures.failures += 1
            self.give_up()
            yield 0.01

    def blast(self):
        """Each datagram holds the time when it was sent, and is a failure until it comes back."""
        self._make_socket(socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self.socket.connect(self.group.address)
        yield self.load.start_s
        for _ in self._turns():
            for _ in range(self.load.burst):
                self.figures.sent_bytes += self.socket.send(b"%d\n" % time.time_ns())
                self.figures.failures += 1
            yield self._think_s()
            with suppress(BlockingIOError):
                while True:
                    echo, arrived_ns = self._read(100)
                    self.figures.latencies_ns.append(arrived_ns - int(echo))
                    self.figures.received_bytes += len(echo)
                    self.figures.failures -= 1


class Clients:
    """Groups of clients of one address: (host, port), or the path of a Unix socket."""

    def __init__(self, address, *loads):
        self.address = address if isinstance(address, tuple) else str(address)
        self.figures = [Figures() for _ in loads]
        # By the wall clock.
        self.started_ns = self.woke_ns = None
        # The most that a sleep overran by. It tells of a pause of the whole host.
        self.overslept_ns = 0
        self.is_ending = False
        # The servers' certificates are throw-away ones.
        self.tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls_context.check_hostname, self.tls_context.verify_mode = False, ssl.CERT_NONE
        self._order = itertools.count()
        self._clients = [
            _Client(self, load, figures, seed=next(self._order))
            for load, figures in zip(loads, self.figures, strict=True)
            for _ in range(load.connections)
        ]
        self._epoll, self._watched, self._sleeping = select.epoll(), {}, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self._epoll.close()

    def open(self, timeout_s=20):
        """Returns once the server has answered on every connection that is to be kept."""
        for client in self._clients:
            self._advance(client, client.open())
            self._drive(timeout_s, lambda: self._watched or self._sleeping)
            assert not self._watched, "the server did not answer"

    def run(self, seconds):
        """Stops early if every request has been made. Call it again to go on."""
        if self.started_ns is None:
            self.started_ns = time.time_ns()
            for client in self._clients:
                steps = client.blast() if client.load.protocol == "udp" else client.converse()
                self._advance(client, steps)
        self._drive(seconds, lambda: self._watched or self._sleeping)

    def finish(self, patience_s=5):
        """Waits for the replies that are due, and returns the figures of each load.

        Connections that were answered stay open until the `with` block ends.
        """
        self.is_ending = True
        self._drive(patience_s, lambda: any(each.is_waiting for each in self._clients))
        for client in self._clients:
            if client.sent_ns or client.connecting_ns:
                client.give_up()
        return self.figures

    def _advance(self, client, steps):
        wanted = next(steps, None)
        protocol = client.load.protocol
        if isinstance(wanted, _Ready):
            client.is_waiting = protocol != "stream"
            self._watched[client.socket.fileno()] = client, steps
            try:
                self._epoll.modify(client.socket, wanted.events | select.EPOLLONESHOT)
            except FileNotFoundError:
                self._epoll.register(client.socket, wanted.events | select.EPOLLONESHOT)
            return
        client.is_waiting = wanted is not None and (protocol == "udp" or bool(client.sent_ns))
        if wanted is not None:
            due_s = time.monotonic() + wanted
            heapq.heappush(self._sleeping, (due_s, next(self._order), client, steps))

    def _drive(self, seconds, has_work):
        end_s = time.monotonic() + seconds
        while has_work() and (now_s := time.monotonic()) < end_s:
            due_s = max(min(self._sleeping[0][0], end_s) if self._sleeping else end_s, now_s)
            events = self._epoll.poll(due_s - now_s)
            self.woke_ns = time.time_ns()
            self.overslept_ns = max(self.overslept_ns, int((time.monotonic() - due_s) * 1e9))
            for descriptor, _ in events:
                self._advance(*self._watched.pop(descriptor))
            while self._sleeping and self._sleeping[0][0] <= time.monotonic():
                self._advance(*heapq.heappop(self._sleeping)[2:])
