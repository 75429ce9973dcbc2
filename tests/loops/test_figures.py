"""A loop's and a listener's figures, against the server's own or those known by construction."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

from loopprof.lab.load import LoadOptions, run_load
from loopprof.lab.server import ServerOptions, running_server
from support.cli import LOOPPROF, finish, recording, report_of
from support.processes import children_of, wait_until_idle
from support.servers import real_server


def get(server, path, times=1):
    reply = server.ask(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode(), times)
    return reply.partition(b"\r\n\r\n")[2]


def test_utilization_matches_nodes_own(watching, tmp_path):
    with real_server("node", tmp_path) as server:
        get(server, "/utilization", times=20)
        get(server, "/mark")
        with watching(server.pid) as report:
            for _ in range(200):
                get(server, "/work")
                time.sleep(0.004)
        own = json.loads(get(server, "/utilization"))
    # Node was idle while loopprof started and stopped, so its busy time is all in the recording.
    own_utilization = own["active"] * 1e6 / report["duration_ns"]
    print(f"Node {own_utilization:.1%}, loopprof {report['loops'][0]['utilization']:.1%}")
    assert 0.2 < own_utilization < 0.8
    assert report["loops"][0]["utilization"] == pytest.approx(own_utilization, abs=0.02)


@pytest.mark.untimed
@pytest.mark.parametrize(
    ("mechanism", "seen_as"),
    [
        ("select", "select"),
        ("poll", "poll"),
        ("epoll-lt", "epoll"),
        ("epoll-et", "epoll"),
        ("epoll-ctlv", "epoll"),
        ("rtsig", "signals"),
        ("signalfd", "signals"),
    ],
)
def test_events_and_accept_phases_equal_the_servers_own(watching, mechanism, seen_as):
    with (
        running_server(ServerOptions(mechanism=mechanism, accept_limit=3)) as server,
        socket.create_connection(("127.0.0.1", server.port)),
    ):
        wait_until_idle(server.pid)
        before = server.stats()
        with watching(server.pid) as report:
            run_load(
                server.url, LoadOptions(connections=8, requests_per_connection=2, requests=998)
            )
            wait_until_idle(server.pid)
        own = server.stats().since(before)
    (loop,) = report["loops"]
    assert loop["mechanism"] == seen_as
    assert (loop["iterations"], loop["events"]) == (own.waits, own.events)
    assert loop["events_per_wake"] == own.events / own.waits
    assert loop["accept_phases"] == own.accept_phases
    assert loop["connections_per_phase"] == own.accepted / own.accept_phases


@pytest.mark.untimed
def test_calls_are_split_by_operation_and_by_medium(start_ill, watching):
    for fault in "churn", "log":
        server = start_ill(fault)
        with watching(server.pid) as report:
            server.ask(times=13)
            wait_until_idle(server.pid)
        (loop,) = report["loops"]
        if fault == "churn":
            assert loop["control_calls"] == {"add": 40, "modify": 39, "delete": 39}
        else:
            assert loop["writes"] == {"socket": 13, "file": 13, "other": 0}
        assert loop["reads"] == {"socket": 14, "file": 0, "other": 0}
        assert loop["eagain_calls"] == 1


def test_queue_depth_drops_and_time_in_the_queue(start_ill, watching):
    server = start_ill("slow-accept")
    with watching(server.pid) as report, ExitStack() as stack:
        os.kill(server.pid, signal.SIGSTOP)
        for _ in range(5 + 3):
            client = stack.enter_context(socket.socket())
            client.setblocking(False)
            client.connect_ex(("127.0.0.1", server.port))
        time.sleep(0.3)
        os.kill(server.pid, signal.SIGCONT)
        time.sleep(0.2)
        stack.close()
    (listener,) = report["listeners"]
    assert listener["address"] == f"127.0.0.1:{server.port}"
    assert (listener["backlog"], listener["queue_max"], listener["accepted"]) == (4, 5, 5)
    assert listener["drops_by_cause"] == {"accept_queue_full": 3}
    assert 290e6 < listener["accept_wait_p50_ns"] < 500e6


@pytest.mark.untimed
def test_listeners_in_another_network_namespace(root, start_command, compiled, profile):
    script = 'ip link set lo up && exec "$0" none'
    target = start_command("unshare", "--net", "sh", "-c", script, compiled("ill"))
    port = int(target.process.stdout.readline())
    record = [LOOPPROF, "record", "-p", str(target.pid), "-d", "0.1", "-o", profile]
    subprocess.run(record, check=True)
    assert [each["address"] for each in report_of(profile)["listeners"]] == [f"127.0.0.1:{port}"]

    subprocess.run(["setpriv", "--bounding-set=-sys_admin", *record], check=True)
    report = report_of(profile)
    assert report["listeners"] is None
    assert report["loops"][0]["mechanism"] == "epoll"


def test_every_tracer_gives_iterations_and_utilization(tracer, start_ill, profile):
    server = start_ill("imbalance")
    with recording(profile, "--tracer", tracer, "-p", server.pid) as recorder:
        server.ask(times=101)
        wait_until_idle(server.pid, *children_of(server.pid))
        finish(recorder, stop=True)
    report = report_of(profile)
    loop = max(report["loops"], key=lambda each: each["iterations"])
    assert loop["mechanism"] == "epoll"
    assert loop["iterations"] == 1 + 101 + 1
    assert loop["utilization"] * report["duration_ns"] == pytest.approx(101 * 3e6, rel=0.25)
