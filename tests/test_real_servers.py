"""Counts on real servers, against strace watching the same processes at the same time."""

import signal
import subprocess
from collections import Counter

import pytest

from support.cli import calls_in, finish, recording, report_of
from support.processes import children_of, wait_until_idle
from support.servers import real_server

pytestmark = pytest.mark.untimed

# An idle server makes none of these, so the two tracers need not start or stop at one instant.
SERVING_CALLS = {
    "nginx": {"accept4", "recvfrom", "writev", "close", "epoll_ctl"},
    "redis": {"accept4", "write", "epoll_ctl", "setsockopt"},
    "node": {"accept4", "writev", "epoll_ctl", "shutdown"},
    "asyncio": {"accept4", "recvfrom", "sendto", "close", "epoll_ctl"},
}


def strace_counts(summary):
    rows = [line.split() for line in summary.splitlines()]
    return Counter({row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit()})


@pytest.mark.parametrize("name", SERVING_CALLS)
def test_counts_equal_straces(root, name, tmp_path, profile):
    with real_server(name, tmp_path) as server:
        wait_until_idle(server.pid)
        pids = [server.pid, *children_of(server.pid)]
        wait_until_idle(*pids)
        summary = tmp_path / "strace.txt"
        command = ["strace", "-f", "-c", "-U", "name,calls", "-o", summary]
        command += [f"--attach={pid}" for pid in pids]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as strace:
            try:
                for _ in pids:
                    assert b"attached" in strace.stderr.readline()
                with recording(profile, "-p", server.pid, "-i", 0.05) as recorder:
                    for _ in range(101):
                        server.ask(times=3)
                    wait_until_idle(*pids)
                    finish(recorder, stop=True)
            finally:
                strace.send_signal(signal.SIGINT)

    ours, theirs = calls_in(report_of(profile)), strace_counts(summary.read_text())
    compared = SERVING_CALLS[name] & theirs.keys()
    assert len(compared) >= 3
    assert theirs["accept4"] >= 101
    assert {call: ours[call]["calls"] for call in compared} == {c: theirs[c] for c in compared}


def test_every_call_of_a_command_equals_straces(tracer, tmp_path, profile):
    command = ["ls", "-lR", "/usr/include/linux"]
    summary = tmp_path / "strace.txt"
    strace = ["strace", "-c", "-U", "name,calls", "-o", summary, *command]
    subprocess.run(strace, stdout=subprocess.PIPE, check=True)
    with recording(profile, "--tracer", tracer, "--", *command) as recorder:
        finish(recorder)
    ours = Counter({name: row["calls"] for name, row in calls_in(report_of(profile)).items()})
    theirs = strace_counts(summary.read_text())
    del theirs["total"]
    # strace counts a call when it returns, and exit_group never does.
    assert ours == theirs + Counter(exit_group=1)
