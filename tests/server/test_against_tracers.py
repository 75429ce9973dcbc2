"""The server's own counts equal what a tracer sees from outside."""

import re
import subprocess
from collections import Counter

import pytest
from server.harness import LINUX_MECHANISMS, LOOPPROF, Peer, get, settled

from loopprof.lab.load import LoadOptions, run_load
from support.cli import report_of
from support.processes import wait_until_idle

pytestmark = pytest.mark.untimed

INSIDE_MALLOC = {"brk", "mmap", "munmap"}
INSIDE_PTHREADS = {
    *["clone", "clone3", "exit", "futex", "madvise", "mprotect"],
    *["rseq", "rt_sigprocmask", "set_robust_list"],
}
CALLS_OF_LIBRARIES = {
    "libevent": {"epoll_ctl", "epoll_wait", "epoll_pwait", "epoll_pwait2"},
    "knot-a": INSIDE_PTHREADS,
    "knot-c": INSIDE_PTHREADS,
}


def at_rest(server):
    """The server's figures once every thread has gone into its wait."""
    settled(server)
    wait_until_idle(server.pid)
    return server.stats()


def exercise(server):
    for workload in ["one-packet", "echo"]:
        assert run_load(server.url, LoadOptions(workload=workload, requests=101)).replies == 101
    assert run_load(f"{server.url}/bytes/3000000", LoadOptions(requests=3)).replies == 3
    with Peer(server) as peer:
        assert peer.ask(b"junk\r\n") == (400, b"")


def start(serve, mechanism):
    return serve(mechanism, sendfile=mechanism != "io-uring", self_timing=True)


def made_directly(traced_calls, mechanism):
    indirect = INSIDE_MALLOC | CALLS_OF_LIBRARIES.get(mechanism, set())
    return {call: count for call, count in traced_calls.items() if call not in indirect}


@pytest.mark.parametrize("mechanism", LINUX_MECHANISMS)
def test_counts_equal_straces(serve, mechanism, tmp_path):
    log = tmp_path / "strace.log"
    with start(serve, mechanism) as server:
        command = ["strace", "-f", "-s0", "-o", log, "-p", str(server.pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as strace:
            try:
                assert b"attached" in strace.stderr.readline()
                # Attaching interrupts the wait. A first request gets the server past that.
                with Peer(server) as peer:
                    peer.ask(get("/bytes/1"))
                before = at_rest(server)
                offset = log.stat().st_size
                exercise(server)
                own_calls = at_rest(server).since(before).calls
            finally:
                strace.terminate()
                strace.communicate()
    entries = re.findall(r"(?m)^(\d+) +(\w+)\(", log.read_text()[offset:])
    traced_calls = Counter(call for tid, call in entries if int(tid) != server.pid)
    assert own_calls
    assert made_directly(traced_calls, mechanism) == own_calls


@pytest.mark.parametrize("mechanism", LINUX_MECHANISMS)
def test_counts_equal_records(serve, mechanism, tmp_path):
    profile = tmp_path / "server.loopprof"
    with start(serve, mechanism) as server:
        before = at_rest(server)
        command = [*LOOPPROF, "record", "-p", str(server.pid), "-o", profile]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as record:
            try:
                assert any(line.startswith(b"attached") for line in record.stderr)
                exercise(server)
                own_calls = at_rest(server).since(before).calls
            finally:
                record.terminate()
                record.communicate()

    report = report_of(profile, "--by", "thread")
    traced_calls = Counter()
    for thread in report["groups"]:
        if thread["tid"] != server.pid:
            traced_calls += {call["name"]: call["calls"] for call in thread["syscalls"]}
    assert own_calls
    assert made_directly(traced_calls, mechanism) == own_calls
