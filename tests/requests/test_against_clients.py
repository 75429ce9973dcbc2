"""With one request at a time on each connection, the figures are those that the clients measure."""

import os
import signal
from statistics import mean

import pytest

from corpus.programs import Program, serving
from loopprof.lab.server import ServerOptions, running_server
from support.cli import losses
from support.clients import Clients, Load

QUEUED_NS = 40e6
PROXY = {"mode": "proxy,keepalive", "upstream": Program("nginx")}
SERVERS = {
    "nginx": {"runtime": "nginx"},
    "nginx-tls-ipv6": {"runtime": "nginx", "mode": "tls", "family": "ipv6"},
    "nginx-proxy": {"runtime": "nginx", **PROXY},
    **{name: {"runtime": name} for name in ("redis", "node", "asyncio", "go", "tokio")},
}


def assert_agree(report, figures, address):
    (row,) = report["requests"]
    assert (row["address"], row["count"], row["unanswered"]) == (address, figures.count, 0)
    assert (row["bytes_in"], row["bytes_out"]) == (figures.sent_bytes, figures.received_bytes)
    theirs = {"mean": figures.mean_ns, **{f"p{n}": figures.percentile_ns(n) for n in (50, 99)}}
    ours = {name: row[f"latency_{name}_ns"] for name in theirs}
    print("ours", ours, "theirs", theirs)
    assert ours == pytest.approx(theirs, rel=0.1, abs=200e3)
    parts_ns = row["queued_ns"] + row["handling_ns"] + row["sending_ns"]
    assert parts_ns / row["count"] == pytest.approx(row["latency_mean_ns"], abs=1)
    assert losses(report["lost"]) == {}
    return row


def measured(watching, pid, address, load, drive=lambda clients: clients.run(30)):
    """The connections are open before the recording begins."""
    with Clients(address, load) as clients:
        clients.open()
        with watching(pid) as report:
            drive(clients)
            (figures,) = clients.finish()
    return report, figures


@pytest.mark.parametrize("name", SERVERS)
def test_a_healthy_server(watching, tmp_path, name):
    with serving(Program(**SERVERS[name]), tmp_path) as server:
        load = server.load(connections=2, requests=400, think_s=0.001)
        report, figures = measured(watching, server.pid, server.address, load)
    assert assert_agree(report, figures, server.address_text)["count"] == 800


@pytest.mark.parametrize("name", SERVERS)
def test_a_server_whose_requests_queue(watching, tmp_path, name):
    with serving(Program(**SERVERS[name], ms=4), tmp_path) as server:
        load = server.load(connections=40, requests=5, think_s=0.002)
        report, figures = measured(watching, server.pid, server.address, load)
    row = assert_agree(report, figures, server.address_text)
    assert row["latency_mean_ns"] > QUEUED_NS
    # asyncio reads all that is ready before it handles any.
    assert row["queued_ns"] > (0.2 if name == "asyncio" else 0.4) * 200 * row["latency_mean_ns"]


@pytest.mark.parametrize("is_paused", [False, True])
@pytest.mark.parametrize(
    "mechanism",
    ["select", "poll", "epoll-lt", "epoll-et", "rtsig", "signalfd", "libevent", "knot-c"],
)
def test_the_reference_server(watching, mechanism, is_paused):
    def pause_again_and_again(clients):
        for _ in range(5):
            os.kill(server.pid, signal.SIGSTOP)
            clients.run(0.07)
            os.kill(server.pid, signal.SIGCONT)
            clients.run(0.01)
        clients.run(30)

    with running_server(ServerOptions(mechanism=mechanism)) as server:
        address = "127.0.0.1", server.port
        if is_paused:
            load = Load(protocol="http", connections=8, requests=5, think_s=0.02)
            report, figures = measured(watching, server.pid, address, load, pause_again_and_again)
        else:
            load = Load(protocol="http", connections=2, requests=300, think_s=0.001)
            report, figures = measured(watching, server.pid, address, load)
    row = assert_agree(report, figures, f"127.0.0.1:{server.port}")
    assert not is_paused or row["queued_ns"] / row["count"] > QUEUED_NS


@pytest.mark.parametrize("family", ["ipv4", "unix"])
def test_the_accept_queue_counts_toward_a_first_request(watching, tmp_path, family):
    with (
        serving(Program("redis", family=family), tmp_path) as server,
        Clients(server.address, server.load(connections=20, requests=1)) as clients,
        watching(server.pid) as report,
    ):
        os.kill(server.pid, signal.SIGSTOP)
        clients.run(0.08)
        os.kill(server.pid, signal.SIGCONT)
        clients.run(30)
        (figures,) = clients.finish()
    row = assert_agree(report, figures, server.address_text)
    assert (row["accepted"], row["queued_ns"] > 20 * 70e6) == (20, True)


def test_an_upstreams_time_is_that_which_nginx_logs(watching, tmp_path):
    program = Program("nginx", "proxy,keepalive", upstream=Program("asyncio", "backend", ms=30))
    with (
        serving(program, tmp_path) as server,
        watching(server.pid) as report,
        Clients(server.address, server.load(connections=4, requests=15)) as clients,
    ):
        clients.run(30)
    logged_ns = [float(line) * 1e9 for line in (tmp_path / "upstream.log").read_text().split()]
    (peer,) = report["peers"]
    assert (peer["address"], peer["exchanges"]) == (server.upstream.address_text, len(logged_ns))
    assert (len(logged_ns), peer["connects"], peer["connect_errors"]) == (60, 4, {})
    # nginx's clock moves a tick at a time.
    assert peer["latency_mean_ns"] == pytest.approx(mean(logged_ns), rel=0.1)
    calls = {row["name"]: row for row in report["syscalls"]}
    assert calls["writev"]["calls_per_request"] == 2
