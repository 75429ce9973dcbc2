import socket
import socketserver
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
from server.harness import eventually, frozen, settled

from loopprof.collectors.errors import LoopprofError
from loopprof.lab.load import LoadOptions, run_load, running_load
from loopprof.lab.specweb import write_file_set

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@pytest.fixture
def server(serve):
    with serve("epoll-et") as started:
        yield started


@contextmanager
def scripted_server(reply, delay_s=0.0, keep_alive=True, idle_timeout_s=None, requests=None):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.settimeout(idle_timeout_s)
            with suppress(OSError):
                while request := self.request.recv(4096):
                    if requests is not None:
                        requests.append(request)
                    time.sleep(delay_s)
                    self.request.sendall(reply)
                    if not keep_alive:
                        break

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as scripted:
        threading.Thread(target=scripted.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{scripted.server_address[1]}"
        finally:
            scripted.shutdown()


@pytest.mark.untimed
@pytest.mark.parametrize(
    ("workload", "size", "connections"),
    [("one-byte", 1, 3), ("one-packet", 1388, 101), ("6kb", 6144, 3), ("echo", 78, 3)],
)
def test_workloads(server, workload, size, connections):
    result = run_load(server.url, LoadOptions(workload=workload, requests=101, connections=3))
    stats = settled(server)
    assert result.requests == result.replies == stats.replies == 101
    assert result.body_bytes == 101 * size
    assert result.connections == stats.accepted == connections


@pytest.mark.untimed
def test_idle_only_holds_connections_and_sends_nothing(server):
    with running_load(server.url, LoadOptions(idle=53, idle_only=True)):
        eventually(lambda: (stats := server.stats()).accepted - stats.closed == 53)
        assert server.stats().replies == 0


@pytest.mark.untimed
def test_specweb_asks_for_the_generated_files(serve, tmp_path):
    write_file_set(tmp_path)
    sizes = {path.name: path.stat().st_size for path in (tmp_path / "dir9").iterdir()}
    assert (len(sizes), sizes["class0_1"], sizes["class3_9"]) == (36, 102, 921_600)
    with serve("epoll-et", root=tmp_path) as server:
        result = run_load(server.url, LoadOptions(workload="specweb", requests=7200))
    assert (result.replies, result.errors) == (7200, {})
    assert result.replies / result.connections == pytest.approx(7.2, rel=0.02)


@pytest.mark.untimed
def test_specweb_draws_classes_by_weight_and_directories_by_zipf():
    requests, count = [], 20_000
    with scripted_server(OK, requests=requests) as url:
        options = LoadOptions(
            workload="specweb", requests=count, connections=1, requests_per_connection=count
        )
        run_load(url, options)
    harmonic = sum(1 / rank for rank in range(1, 11))
    shares = {b"class0": 0.35, b"class1": 0.5, b"class2": 0.14, b"class3": 0.01}
    shares |= {b"dir%d/" % index: 1 / (index + 1) / harmonic for index in range(10)}
    shares |= {b"_%d " % step: 1 / 9 for step in range(1, 10)}
    for part, share in shares.items():
        four_deviations = 4 * (count * share * (1 - share)) ** 0.5
        assert b"".join(requests).count(part) == pytest.approx(count * share, abs=four_deviations)


@pytest.mark.parametrize(("connections", "opened"), [(None, 300), (7, 7)])
def test_open_loop_sends_exactly_its_rate(server, connections, opened):
    result = run_load(server.url, LoadOptions(rate=1000, duration_s=0.3, connections=connections))
    assert (result.requests, result.replies, result.connections) == (300, 300, opened)
    assert result.reply_rate <= 1000


@pytest.mark.untimed
def test_persistent_connections_are_all_open_from_the_start(server):
    options = LoadOptions(rate=1, connections=500, idle=20, duration_s=60)
    with running_load(server.url, options) as load:
        eventually(lambda: server.stats().accepted >= 520 and server.stats().replies > 0)
        result = load.stop()
    assert (result.connections, result.idle_open, result.errors) == (500, 20, {})


def test_warm_up_is_sent_but_not_measured(server):
    result = run_load(server.url, LoadOptions(rate=500, warmup_s=0.1, duration_s=0.2))
    assert (result.replies, settled(server).replies) == (100, 150)


def test_latency_counts_from_the_intended_start():
    # Ten requests are due within 10 ms, and take 30 ms each, one after another.
    with scripted_server(OK, delay_s=0.03) as url:
        result = run_load(url, LoadOptions(rate=1000, connections=1, requests=10))
    assert result.replies == 10
    assert result.latency.max_ns >= 290e6
    assert result.latency.p50_ns >= 140e6


@pytest.mark.parametrize("connections", [None, 2])
def test_open_loop_keeps_sending_to_a_hung_server(server, connections):
    options = LoadOptions(rate=500, duration_s=0.2, timeout_s=0.05, connections=connections)
    with frozen(server.pid):
        result = run_load(server.url, options)
    assert (result.errors, result.latency, result.reply_rate) == ({"timeout": 100}, None, 0)


@pytest.mark.untimed
@pytest.mark.parametrize(
    ("reply", "keep_alive", "errors"),
    [
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", True, {}),
        (b"HTTP/1.0 200 OK\r\n\r\nok", False, {}),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok", False, {}),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK, True, {}),
        (b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n", True, {"status": 5}),
        (b"-ERR unknown command\r\n", True, {"malformed": 5}),
        (OK[:-1], False, {"reset": 5}),
    ],
)
def test_other_servers_replies(reply, keep_alive, errors):
    with scripted_server(reply, keep_alive=keep_alive) as url:
        result = run_load(url, LoadOptions(requests=5, connections=1))
    assert result.errors == errors
    assert result.body_bytes == (0 if errors else 10)


def test_idle_connections_are_reopened():
    with scripted_server(OK, idle_timeout_s=0.02) as url:
        result = run_load(url, LoadOptions(idle=3, rate=1, duration_s=0.6))
    assert result.idle_closed > 3


def test_server_that_goes_away_is_counted_not_fatal(serve):
    with ExitStack() as stack:
        with serve("poll") as server:
            load = stack.enter_context(running_load(server.url, LoadOptions(duration_s=60)))
            eventually(lambda: server.stats().replies > 100)
        time.sleep(0.3)
        result = load.stop()
    assert result.errors["refused"] > 0
    assert result.requests == result.replies + sum(result.errors.values())


def test_nothing_listening_is_an_error():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(LoopprofError, match="Start the server first"):
            run_load(f"http://127.0.0.1:{bound.getsockname()[1]}")


@pytest.mark.untimed
@pytest.mark.parametrize(("rate", "connections"), [(None, 5), (5000, 5), (5000, None)])
def test_client_on_kqueue(server, kqueue_build, rate, connections):
    options = LoadOptions(
        rate=rate, connections=connections, requests=503, requests_per_connection=3, idle=50
    )
    with running_load(server.url, options, executable=kqueue_build / "loopprof-load") as load:
        result = load.wait()
    assert (result.replies, result.idle_open) == (503, 50)


@pytest.mark.parametrize(
    ("options", "path"),
    [({}, b"/"), ({"workload": "6kb"}, b"/bytes/6144"), ({"workload": "6kb", "path": "/"}, b"/")],
)
def test_a_lone_slash_is_a_path_unless_a_workload_is_named(options, path):
    requests = []
    with scripted_server(OK, requests=requests) as url:
        run_load(f"{url}/", LoadOptions(requests=1, connections=1, **options))
    assert [request.split()[1] for request in requests] == [path]
