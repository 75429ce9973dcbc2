"""The clients measure truly, every server can be made to queue, and only a felt delay excuses."""

import re
import socket
import time

import pytest

from corpus.cases import CASES
from corpus.judging import MS, is_excused
from corpus.programs import RUNTIMES, Program, serving
from corpus.running import Witness
from support.clients import Clients, Figures


def measure(server, **options):
    with Clients(server.address, server.load(**options)) as clients:
        clients.open()
        clients.run(30)
        return clients.finish()[0]


def redis_totals(address):
    with socket.create_connection(address) as connection:
        connection.sendall(b"INFO stats commandstats\r\nQUIT\r\n")
        text = connection.makefile().read()
    return [int(re.search(rf"{key}(\d+)", text)[1]) for key in ("echo:calls=", "output_bytes:")]


@pytest.mark.untimed
@pytest.mark.parametrize("reconnect", [False, True])
def test_counts_equal_redis_own(tmp_path, reconnect):
    request = b"ECHO hello\r\n"
    with serving(Program("redis"), tmp_path) as server:
        load = server.load(request=request, connections=5, requests=40, reconnect=reconnect)
        with Clients(server.address, load) as clients:
            clients.run(30)
            (figures,) = clients.finish()
        assert [figures.count, figures.received_bytes] == redis_totals(server.address)
    assert (figures.count, figures.sent_bytes) == (200, 200 * len(request))
    assert (figures.connects, figures.failures) == (200 if reconnect else 5, 0)


def test_a_late_client_adds_nothing_to_the_latency(tmp_path):
    with (
        serving(Program("redis", ms=50), tmp_path) as server,
        Clients(server.address, server.load(connections=1, requests=1)) as clients,
    ):
        clients.open()
        clients.run(0.02)
        time.sleep(1)
        clients.run(5)
        (latency_ns,) = clients.finish()[0].latencies_ns
    assert 50 * MS <= latency_ns < 900 * MS


@pytest.mark.parametrize(
    "program",
    [
        *(Program(runtime, ms=4) for runtime in RUNTIMES),
        Program("nginx", "tls", 4, "ipv6"),
        Program("nginx", "proxy,keepalive", 4, "unix", upstream=Program("nginx")),
    ],
    ids=lambda program: f"{program.runtime}-{program.mode}",
)
def test_a_delay_makes_requests_queue(tmp_path, program):
    with serving(program, tmp_path) as server:
        figures = measure(server, connections=64, requests=2, think_s=0.002)
    assert (figures.count, figures.failures, figures.unanswered_ns) == (128, 0, [])
    assert figures.mean_ns > 40 * MS


@pytest.mark.untimed
@pytest.mark.parametrize(
    ("finding_id", "latencies_ms", "run_delay_ms", "expected"),
    [
        ("loop-stall", [1, 1, 290], 0, True),
        ("loop-stall", [1, 1, 120], 0, False),
        ("loop-stall", [290, 290, 300], 0, False),
        ("busy-spin", [1, 1, 290], 0, False),
        ("cpu-starved", [1] + [5] * 5 + [30] * 4, 200, True),
        ("cpu-starved", [1] + [5] * 5 + [30] * 4, 5, False),
        ("cpu-starved", [1] * 500, 200, False),
    ],
)
def test_only_a_matching_delay_excuses_an_alarm(finding_id, latencies_ms, run_delay_ms, expected):
    witness = Witness(
        case="redis",
        figures=[Figures(latencies_ns=[each * MS for each in latencies_ms])],
        started_ns=0,
        overslept_ns=0,
        upstream=None,
        cpu=0,
        run_delay_ns=run_delay_ms * MS,
        close_waits=0,
    )
    report = {"stalls": [{"duration_ns": 300 * MS}]}
    assert is_excused(finding_id, CASES["redis"], witness, report) == expected
