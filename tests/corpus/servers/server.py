"""A line server on asyncio or uvloop: server.py MODE[,MODE] ADDRESS MS [UPSTREAM]

A mode is a class that changes one step of `Healthy`, and modes combine. `uvloop` picks that loop.
"""

import asyncio
import gc
import itertools
import math
import os
import select
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

IP_LOCAL_PORT_RANGE = 51
HTTP_REQUEST = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n"


def split_address(text):
    host, _, port = text.rpartition(":")
    return host.strip("[]"), int(port)


MODES, ADDRESS, SECONDS = sys.argv[1].split(","), sys.argv[2], float(sys.argv[3]) / 1000
UPSTREAM = split_address(sys.argv[4]) if sys.argv[4:] else None


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def in_background(function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread


class Healthy:
    """Computes for MS for each request."""

    request_end, reply = b"\n", b"ok\n"

    def __init__(self):
        self.numbers = itertools.count()

    def main(self):
        if "uvloop" in MODES:
            import uvloop

            uvloop.run(self.listen())
        else:
            asyncio.run(self.listen())

    async def listen(self):
        if ADDRESS.startswith("/"):
            server = await asyncio.start_unix_server(self.converse, ADDRESS)
        else:
            server = await asyncio.start_server(self.converse, *split_address(ADDRESS))
        await server.serve_forever()

    async def converse(self, reader, writer):
        try:
            self.greet(writer)
            while True:
                request = await reader.readuntil(self.request_end)
                failure = await (self.slow() if request.startswith(b"slow") else self.plain())
                await self.send(writer, failure or self.reply)
        except (ConnectionError, asyncio.IncompleteReadError):
            self.part(writer)

    def greet(self, writer):
        pass

    async def plain(self):
        compute(SECONDS)

    async def slow(self):
        pass

    async def send(self, writer, reply):
        writer.write(reply)

    def part(self, writer):
        writer.close()


class OnlySlow(Healthy):
    """For modes in which MS is the length of a slow request."""

    async def plain(self):
        pass


class Sleep(OnlySlow):
    async def slow(self):
        time.sleep(SECONDS)


class LongPoll(OnlySlow):
    async def slow(self):
        await asyncio.sleep(SECONDS)


class ShortSleeps(Healthy):
    async def plain(self):
        if next(self.numbers) % 3 == 0:
            time.sleep(SECONDS)


class Awaits(Healthy):
    async def plain(self):
        if next(self.numbers) % 3 == 0:
            await asyncio.sleep(SECONDS)


class Dies(OnlySlow):
    async def slow(self):
        compute(SECONDS)
        os._exit(1)


class Helpers(Healthy):
    """Thirty threads look at their own sockets now and then, and sleep in between."""

    def main(self):
        for _ in range(30):
            in_background(self.check_now_and_then)
        super().main()

    def check_now_and_then(self):
        poller, pair = select.poll(), socket.socketpair()
        for end in pair:
            poller.register(end, select.POLLIN)
        while True:
            poller.poll(1)
            time.sleep(0.4)


class Pool(Healthy):
    """Sixteen threads, parked but for a trifle now and then."""

    def main(self):
        self.pool = ThreadPoolExecutor(16)
        list(self.pool.map(time.sleep, [0.05] * 16))
        super().main()

    async def plain(self):
        if next(self.numbers) % 20 == 0:
            await asyncio.wrap_future(self.pool.submit(os.getcwd))


class MainJoins(Healthy):
    """On cue the main thread runs one command. Then it leaves all to the loop's thread."""

    def main(self):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        thread = in_background(super().main)
        signal.sigwait([signal.SIGUSR1])
        subprocess.run(["true"], capture_output=True)
        self.rest(thread)

    def rest(self, thread):
        thread.join()


class MainSleeps(MainJoins):
    def rest(self, thread):
        time.sleep(3600)


class TwoSends(Healthy):
    async def send(self, writer, reply):
        writer.write(b"head ")
        writer.write(reply)


class Nagle(TwoSends):
    def greet(self, writer):
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, False)


class NeverCloses(Healthy):
    def main(self):
        self.forgotten = []
        super().main()

    def part(self, writer):
        self.forgotten.append(writer)


class Greets(Healthy):
    def greet(self, writer):
        writer.write(b"220 ready\n")


class Events(Healthy):
    """Answers `events` with a stream that never ends."""

    async def converse(self, reader, writer):
        while (request := await reader.readline()) and request != b"events\n":
            writer.write(self.reply)
        while request and not writer.is_closing():
            writer.write(b"data: tick\n\n")
            await asyncio.sleep(0.3)
        writer.close()


class Backend(Healthy):
    """An upstream that answers HTTP after MS, however many ask at once."""

    request_end, reply = b"\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n"

    async def plain(self):
        await asyncio.sleep(SECONDS)


class Resolver(Healthy):
    """An upstream that echoes a datagram after MS, as a slow name server would answer."""

    def main(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(split_address(ADDRESS))
        in_background(self.echo)
        super().main()

    def echo(self):
        while True:
            query, sender = self.socket.recvfrom(512)
            time.sleep(SECONDS)
            self.socket.sendto(query, sender)


class SyncLookup(OnlySlow):
    """Makes the calls that getaddrinfo does: connect, send, poll and receive."""

    async def slow(self):
        with socket.socket(type=socket.SOCK_DGRAM) as resolver:
            resolver.settimeout(5)
            resolver.connect(UPSTREAM)
            resolver.send(b"example.test")
            resolver.recv(512)


class SyncClient(Healthy):
    """Asks the upstream over a blocking socket, as a synchronous driver does."""

    def main(self):
        self.upstream = socket.create_connection(UPSTREAM)
        super().main()

    async def plain(self):
        self.upstream.sendall(HTTP_REQUEST)
        self.upstream.recv(512)


class Connects(Healthy):
    """Checks the upstream for each slow request, over a new connection that does not block."""

    async def slow(self):
        reader, writer = await asyncio.open_connection(*UPSTREAM)
        writer.write(HTTP_REQUEST)
        await reader.read(512)
        writer.close()


class FewPorts(Healthy):
    """Keeps a new upstream connection for each request, with eight local ports to draw on."""

    def main(self):
        self.kept = []
        super().main()

    async def plain(self):
        upstream = socket.socket()
        upstream.setblocking(False)
        ports = (50000 | 50007 << 16).to_bytes(4, sys.byteorder)
        upstream.setsockopt(socket.IPPROTO_IP, IP_LOCAL_PORT_RANGE, ports)
        try:
            self.prepare(upstream)
            await asyncio.get_running_loop().sock_connect(upstream, UPSTREAM)
        except OSError:
            upstream.close()
            return b"error\n"
        self.kept.append(upstream)
        return None

    def prepare(self, upstream):
        pass


class FewPortsToBind(FewPorts):
    def prepare(self, upstream):
        upstream.bind(("127.0.0.1", 0))


class LockedDatabase(OnlySlow):
    """A slow request writes to SQLite just as another writer takes the lock for MS."""

    def main(self):
        self.ours, self.theirs = (
            sqlite3.connect("data.db", isolation_level=None, check_same_thread=False)
            for _ in range(2)
        )
        self.ours.executescript("PRAGMA synchronous = OFF; CREATE TABLE visits (at)")
        super().main()

    async def slow(self):
        self.theirs.execute("BEGIN IMMEDIATE")
        threading.Timer(SECONDS, self.theirs.execute, ["ROLLBACK"]).start()
        await self.call(self.ours.execute, "INSERT INTO visits VALUES (1)")

    async def call(self, function, *arguments):
        function(*arguments)


class InThread(Healthy):
    async def call(self, function, *arguments):
        await asyncio.to_thread(function, *arguments)


class BigHeap(OnlySlow):
    """A slow request sets off as many full collections as took MS at the start."""

    def main(self):
        gc.disable()
        self.heap = [[] for _ in range(1_000_000)]
        self.collections = math.ceil(SECONDS / min(self.time_collection() for _ in range(2)))
        if "frozen" in MODES:
            gc.freeze()
        super().main()

    def time_collection(self):
        start = time.thread_time()
        gc.collect()
        return time.thread_time() - start

    async def slow(self):
        for _ in range(self.collections):
            gc.collect()


class FullPipe(Healthy):
    """Logs each request to a pipe whose reader empties it only every MS."""

    def main(self):
        self.log_reader, self.log = os.pipe()
        in_background(self.collect_logs)
        super().main()

    def collect_logs(self):
        while os.read(self.log_reader, 1 << 16):
            time.sleep(SECONDS)

    async def plain(self):
        os.write(self.log, b"." * 2047 + b"\n")


classes = [
    globals()[mode.title().replace("-", "")] for mode in MODES if mode not in ("uvloop", "frozen")
]
type("Server", tuple(classes), {})().main()
