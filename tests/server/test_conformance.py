"""The one suite that every mechanism must pass."""

import json
import random
import re
import resource
import socket
import struct
import time
from contextlib import ExitStack

import pytest
from server.harness import (
    LINUX_MECHANISMS,
    THREADED,
    Peer,
    alphabet,
    descriptor_count,
    echo,
    eventually,
    frozen,
    get,
    run,
    settled,
)

from loopprof.collectors.errors import UsageError
from loopprof.lab.load import LoadOptions, run_load, running_load

pytestmark = pytest.mark.untimed

FILE = random.Random(1).randbytes(300_007)


@pytest.fixture(scope="module", params=[*LINUX_MECHANISMS, "kqueue"])
def mechanism(request):
    return request.param


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    (folder / "file").write_bytes(FILE)
    return folder


@pytest.fixture
def server(serve, mechanism, root):
    """A server that must have leaked nothing by the end of the test."""
    with serve(mechanism, root=root) as started:
        descriptors = descriptor_count(started.pid)
        yield started
        settled(started)
        eventually(lambda: descriptor_count(started.pid) == descriptors)


def assert_does_not_spin(server):
    before = server.stats()
    time.sleep(0.1)
    window = server.stats().since(before)
    # epoll2 spins by design while any connection is open.
    if window.mechanism != "epoll2":
        assert window.waits + sum(window.calls.values()) < 100 + window.monotonic_ns / 1e6


def test_curl(server, tmp_path):
    run("curl", "-sSf", "--noproxy", "*", f"{server.url}/file", "-o", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == FILE
    message = json.dumps({"message": "x" * 64})
    assert run("curl", "-sSf", "--noproxy", "*", "-d", message, f"{server.url}/echo") == message


@pytest.mark.parametrize("keep_alive", [[], ["-k"]])
def test_ab(server, keep_alive):
    report = run("ab", *keep_alive, "-n", 307, "-c", 7, f"{server.url}/bytes/6144")
    assert re.search(r"Complete requests: +307\nFailed requests: +0\n", report)
    assert re.search(rf"HTML transferred: +{307 * 6144} bytes", report)
    assert not keep_alive or re.search(r"Keep-Alive requests: +307", report)


def test_wrk(server):
    report = run("wrk", "-t1", "-c16", "-d1s", f"{server.url}/bytes/1")
    assert "Socket errors" not in report
    assert "Non-2xx" not in report
    completed = int(re.search(r"(\d+) requests in", report)[1])
    assert 0 < completed <= settled(server).replies <= completed + 16


def test_httperf_with_pipelining(server):
    report = run(
        *["httperf", "--server=127.0.0.1", f"--port={server.port}", "--uri=/bytes/100"],
        *["--rate=1000", "--num-conns=53", "--num-calls=6", "--burst-length=3", "--timeout=20"],
    )
    assert "2xx=318 " in report
    assert "Errors: total 0 " in report
    assert settled(server).replies == 318


def test_many_idle_connections(serve, mechanism):
    idle = 1_000 if mechanism in THREADED else 10_000
    with serve(mechanism, threads=1_100) as server:
        holding = LoadOptions(idle=idle, rate=1, connections=1, duration_s=100, timeout_s=30)
        with running_load(server.url, holding) as holder:
            eventually(lambda: server.stats().accepted > idle)
            result = run_load(server.url, LoadOptions(requests=211, timeout_s=30))
            held = holder.stop()
        assert (result.replies, result.errors) == (211, {})
        assert (held.idle_open, held.idle_closed, held.errors) == (idle, 0, {})
        settled(server)


def test_pipelined_replies_come_in_order(server):
    bodies = [alphabet(size) for size in range(150)]
    with Peer(server) as peer:
        peer.send(b"".join(get(f"/bytes/{len(body)}") + echo(body[::-1]) for body in bodies))
        for body in bodies:
            assert [peer.reply(), peer.reply()] == [(200, body), (200, body[::-1])]


def test_request_split_at_every_byte(server):
    with Peer(server) as peer:
        for byte in echo(b"hello"):
            peer.send(bytes([byte]))
            time.sleep(0.0002)
        assert peer.reply() == (200, b"hello")


def test_request_and_end_of_stream_arriving_together(server):
    with frozen(server.pid):
        peer = Peer(server)
        peer.send(get("/bytes/3"))
        peer.socket.shutdown(socket.SHUT_WR)
    with peer:
        assert peer.reply() == (200, b"abc")
        assert peer.is_at_end()


def test_refusal_reaches_a_client_that_is_still_sending(server):
    with Peer(server) as peer:
        assert peer.ask(echo(b"x" * 500_000)) == (413, b"")
        assert peer.is_at_end()


def test_slow_reader_holds_up_nobody(server):
    size = 20_000_003
    with Peer(server) as slow, Peer(server) as other:
        slow.send(get(f"/bytes/{size}") + get("/bytes/2"))
        assert other.ask(get("/bytes/1")) == (200, b"a")
        assert_does_not_spin(server)
        assert slow.reply() == (200, alphabet(size))
        assert slow.reply() == (200, b"ab")


def test_resets_at_every_stage(server):
    for sent in [b"", b"GET /by", echo(b"abc")[:-1], get("/bytes/50000000"), b"junk\r\n"] * 5:
        with Peer(server) as peer:
            peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            peer.send(sent)
    with Peer(server) as peer:
        assert peer.ask(get("/bytes/1")) == (200, b"a")


def assert_queued_clients_get_their_turn(server, room):
    with ExitStack() as stack:
        peers = [stack.enter_context(Peer(server)) for _ in range(room + 3)]
        for peer in peers:
            peer.send(get("/bytes/1"))
        eventually(lambda: server.stats().replies == room)
        assert_does_not_spin(server)
        assert server.stats().accepted == room
        for peer in peers:
            with peer:
                assert peer.reply() == (200, b"a")


def test_connection_limit(serve, mechanism):
    with serve(mechanism, max_connections=5) as server:
        assert_queued_clients_get_their_turn(server, 5)


def test_running_out_of_descriptors(serve, mechanism):
    # io_uring notes the limit when an accept is queued, so only one may be queued before it drops.
    with serve(mechanism, accept_limit=1) as server:
        limit = descriptor_count(server.pid) + 5
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (limit, limit))
        assert_queued_clients_get_their_turn(server, 5)


@pytest.mark.parametrize("limit", [1, 4, "inf"])
def test_accept_limit_caps_each_phase(serve, mechanism, limit):
    with serve(mechanism, accept_limit=limit) as server, ExitStack() as stack:
        with frozen(server.pid):
            peers = [stack.enter_context(Peer(server)) for _ in range(12)]
        for peer in peers:
            assert peer.ask(get("/bytes/1")) == (200, b"a")
        eventually(lambda: server.stats().accepted == 12)
        sizes = server.stats().accept_phase_sizes.buckets
    size = 12 if limit == "inf" else limit
    if mechanism == "io-uring":
        assert max(sizes) <= size
    else:
        assert {taken: count for taken, count in sizes.items() if taken} == {size: 12 // size}


def test_sendfile_inside_cork(serve, mechanism, root):
    if mechanism == "io-uring":
        with pytest.raises(UsageError, match="no sendfile"), serve(mechanism, sendfile=True):
            pass
        return
    with serve(mechanism, root=root, sendfile=True) as server:
        with Peer(server) as peer:
            assert peer.ask(get("/file")) == (200, FILE)
            assert peer.ask(get("/bytes/5000003")) == (200, alphabet(5_000_003))
            assert peer.ask(echo(b"plain")) == (200, b"plain")
        calls = settled(server).calls
    assert calls["setsockopt"] == 4
    assert calls["sendfile"] >= 2


@pytest.mark.parametrize("reuse_port", [False, True])
def test_several_workers(serve, mechanism, reuse_port):
    workers = serve(mechanism, workers=3, reuse_port=reuse_port)
    if mechanism in ("rtsig", "signalfd") and not reuse_port:
        with pytest.raises(UsageError, match="--reuse-port"), workers:
            pass
        return
    with workers as server:
        result = run_load(server.url, LoadOptions(requests=401, requests_per_connection=2))
        replies = settled(server).replies_by_worker
    assert result.replies == sum(replies) == 401
    assert not reuse_port or min(replies) > 0
