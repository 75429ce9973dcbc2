"""Episodes, checks, the account of time and the threshold, on real servers."""

import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from corpus.programs import Program, serving
from loopprof.reports.analysis.findings import RULES
from support.cli import REPOSITORY, calls_in, finish, recording, report_of
from support.clients import Clients

PARTS = ("waiting", "user", "calls", "blocked", "faults", "stopped", "run_queue", "throttled")
# One process that takes one client at a time, as a worker of gunicorn does.
ONE_AT_A_TIME = """
import select, socket, time
listener = socket.create_server(("127.0.0.1", 0))
print(f"ready\\n{listener.getsockname()[1]}", flush=True)
while select.select([listener], [], []):
    with listener.accept()[0] as client:
        client.recv(10)
        time.sleep(0.25)
        client.send(b"ok\\n")
"""
# As a full Go server: the first thread parks, a monitor looks into the wait, and a third works.
MONITORED = """
import queue, select, socket, sys, threading, time
listener = socket.create_server(("127.0.0.1", 0))
print(f"ready\\n{listener.getsockname()[1]}", flush=True)
clients = {each.fileno(): each for each, _ in (listener.accept() for _ in range(16))}
poller, work = select.epoll(), queue.SimpleQueue()
for fd in clients:
    poller.register(fd, select.EPOLLIN | select.EPOLLET)
def monitor():
    while not time.sleep(0.01):
        for fd, _ in poller.poll(0):
            work.put(clients[fd])
def serve():
    while client := work.get():
        if not client.recv(10):
            continue
        end_s = time.thread_time() + 0.004
        while time.thread_time() < end_s:
            pass
        client.send(b"ok\\n")
input()
if sys.argv[1] == "first":
    poller.poll(0.01)
threading.Thread(target=serve).start()
threading.Timer(0.05, monitor).start()
print("started", flush=True)
threading.Event().wait()
"""
# As when one event library is embedded in another.
NESTED = """
import select, socket, sys
input("ready\\n")
inner, outer = select.epoll(), getattr(select, sys.argv[1])()
listener = socket.create_server(("127.0.0.1", 0))
inner.register(listener, select.EPOLLIN)
outer.register(inner, select.EPOLLIN)
client = socket.create_connection(listener.getsockname())
print(listener.getsockname()[1], flush=True)
while True:
    for _ in inner.poll(0):
        listener.accept()[0].close()
    outer.poll()
"""


def statuses(report):
    return {check["id"]: check["status"] for check in report["checks"]}


def test_the_account_has_all_the_time_and_names_the_sleep(watching, tmp_path):
    with (
        serving(Program("redis", ms=20), tmp_path) as server,
        Clients(server.address, server.load(connections=2, requests=20)) as clients,
        watching(server.pid) as report,
    ):
        clients.run(30)
        os.kill(server.pid, signal.SIGSTOP)
        time.sleep(0.08)
        os.kill(server.pid, signal.SIGCONT)
        time.sleep(0.5)
    (account,) = (loop["account"] for loop in report["loops"] if loop["serving"])
    assert sum(account[f"{part}_ns"] for part in PARTS) == account["total_ns"]
    assert account["total_ns"] == pytest.approx(report["duration_ns"], rel=0.03)
    assert sum(row["blocked_ns"] for row in account["blocked"]) == account["blocked_ns"]
    worst = account["blocked"][0]
    assert (worst["call"], worst["kind"], worst["sleeps"]) == ("clock_nanosleep", "timer", 40)
    assert worst["blocked_ns"] == pytest.approx(40 * 20e6, rel=0.1)
    assert account["stopped_ns"] == pytest.approx(80e6, rel=0.25)
    assert report["ids"] == ["loop-blocked"]
    # Redis has threads that wait on a futex all day.
    futex = calls_in(report)["futex"]
    assert futex["parked_ns"] == futex["blocked_ns"] > report["duration_ns"]


@pytest.mark.parametrize(("threshold", "stalls"), [("100ms", 0), ("25ms", 3), ("0.025", 3)])
def test_the_threshold_sets_what_a_stall_is(watching, tmp_path, threshold, stalls):
    with (
        serving(Program("redis", ms=40), tmp_path) as server,
        Clients(server.address, server.load(connections=1, requests=3, think_s=0.2)) as clients,
        watching(server.pid, "--stall-threshold", threshold) as report,
    ):
        clients.run(30)
        time.sleep(0.05)
    assert [each["evidence"]["stalls"] for each in report["findings"]] == [stalls] * bool(stalls)


def test_the_count_is_true_beyond_the_stalls_that_are_kept(watching, tmp_path):
    with (
        serving(Program("redis", ms=12), tmp_path) as server,
        Clients(server.address, server.load(connections=1, requests=131)) as clients,
        watching(server.pid, "--stall-threshold", "10ms", "-i", 10) as report,
    ):
        clients.run(30)
        time.sleep(0.05)
    assert (report["findings"][0]["evidence"]["stalls"], len(report["stalls"])) == (131, 100)


@pytest.mark.parametrize(("clients", "ids"), [(1, []), (3, ["loop-stall"])])
def test_a_worker_that_takes_one_client_stalls_only_if_others_wait(
    root, start_command, watching, clients, ids
):
    target = start_command(sys.executable, "-c", ONE_AT_A_TIME)
    address = "127.0.0.1", int(target.process.stdout.readline())

    def ask():
        with socket.create_connection(address) as connection:
            connection.sendall(b"?\n")
            connection.recv(10)

    with watching(target.pid) as report:
        threads = [threading.Thread(target=ask) for _ in range(clients)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert report["ids"] == ids
    assert ids or "No rule explains that latency" in " ".join(report["text"].split())


@pytest.mark.parametrize("waiter", ["first", "only the monitor"])
def test_a_pool_that_is_too_full_to_wait(root, start_command, ask, watching, waiter):
    target = start_command(sys.executable, "-c", MONITORED, waiter)
    address = "127.0.0.1", int(target.process.stdout.readline())
    connections = [socket.create_connection(address) for _ in range(16)]

    def converse(connection):
        with connection:
            for _ in range(25):
                connection.sendall(b"?\n")
                connection.recv(10)

    with watching(target.pid, "-i", 1) as report, ThreadPoolExecutor(16) as pool:
        ask(target)
        list(pool.map(converse, connections))
    (loop,) = report["loops"]
    assert report["ids"] == ["loop-saturated"]
    assert loop["account"]["blocked_ns"] < 0.1e9 < loop["account"]["user_ns"]


def test_a_server_that_was_stopped_at_attach_and_then_recovers(watching, tmp_path):
    with (
        serving(Program("redis"), tmp_path) as server,
        Clients(server.address, server.load(think_s=0.01)) as clients,
    ):
        clients.open()
        os.kill(server.pid, signal.SIGSTOP)
        clients.run(0.1)
        with watching(server.pid) as report:
            clients.run(1.3)
            os.kill(server.pid, signal.SIGCONT)
            clients.run(1.2)
    (finding,) = report["findings"]
    assert (finding["id"], "It is stopped" in finding["summary"]) == ("loop-stall", True)
    assert [round(finding["episodes"][0][end]) for end in ("start_s", "end_s")] == [0, 1]


@pytest.mark.parametrize("outer", ["epoll", "poll"])
def test_an_epoll_inside_another_wait_is_one_loop(root, start_command, watching, outer):
    target = start_command(sys.executable, "-c", NESTED, outer)
    with watching(target.pid) as report:
        target.release()
        address = "127.0.0.1", int(target.process.stdout.readline())
        for _ in range(3):
            socket.create_connection(address).close()
            time.sleep(0.4)
    assert (report["ids"], report["stalls"]) == ([], [])
    assert [(loop["mechanism"], loop["serving"]) for loop in report["loops"]] == [(outer, True)]


def test_what_a_script_tracer_finds_and_what_it_skips(tracer, tmp_path, profile):
    with (
        serving(Program("redis", ms=20), tmp_path) as server,
        Clients(server.address, server.load(connections=3)) as clients,
        recording(profile, "--tracer", tracer, "-p", server.pid) as recorder,
    ):
        clients.run(2)
        finish(recorder, stop=True)
    report = report_of(profile)
    (finding,) = report["findings"]
    assert (finding["id"], finding["evidence"]["call"]) == ("loop-blocked", "clock_nanosleep")
    unseen = "passed" if tracer == "libbpf" else "skipped"
    assert [statuses(report)[each] for each in ("fd-limit", "loop-stall", "nagle-delay")] == [
        "passed",
        unseen,
        unseen,
    ]
    assert all(
        bool(check["reason"]) == (check["status"] == "skipped") for check in report["checks"]
    )


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("sleep", "loop-stall"),
        ("epollout", "busy-spin"),
        ("churn", "ctl-churn"),
        ("none", None),
    ],
)
def test_more_that_calls_alone_can_show(start_ill, profile, fault, finding):
    server = start_ill(fault)
    with recording(profile, "--tracer", "bpftrace", "-p", server.pid) as recorder:
        with socket.create_connection(("127.0.0.1", server.port)):
            time.sleep(1 if fault == "epollout" else 0)
        for _ in range({"sleep": 3, "epollout": 0}.get(fault, 1)):
            server.ask(times=1 if fault == "sleep" else 2000)
        finish(recorder, stop=True)
    assert [each["id"] for each in report_of(profile)["findings"]] == [finding] * bool(finding)


@pytest.mark.untimed
def test_an_old_profile_gets_a_verdict_and_says_what_it_lacks():
    report = report_of(REPOSITORY / "tests/formats/v1/stalls.loopprof")
    assert list(statuses(report)) == [rule.id for rule in RULES]
    assert [statuses(report)[each] for each in ("loop-stall", "busy-spin", "slow-upstream")] == [
        "fired",
        "passed",
        "skipped",
    ]
    assert report["findings"][0]["evidence"]["stalls"] == 3


@pytest.mark.untimed
def test_the_docs_have_every_rule():
    text = (REPOSITORY / "docs/findings.md").read_text()
    assert [rule.id for rule in RULES if f"| `{rule.id}` |" not in text] == []
