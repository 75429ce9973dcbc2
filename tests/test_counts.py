"""The contract that every tracer keeps, against targets whose answers are known."""

import json

import pytest

from support.cli import calls_in, finish, recording, report_of
from support.tracers import with_newest_bpftrace

pytestmark = pytest.mark.untimed

# The calls of each member of tests/targets/family.c.
MAIN, OLD_THREAD, NEW_THREAD = 50021, 100003, 70001
OLD_CHILD, NEW_CHILD, AFTER_EXEC, ORPHAN = 20011, 10007, 1009, 5003
THREADS = MAIN + OLD_THREAD + NEW_THREAD
CHILDREN = OLD_CHILD + NEW_CHILD + AFTER_EXEC + ORPHAN


@with_newest_bpftrace
def test_threads_forks_execs_and_orphans_are_counted_exactly(tracer, start_target, profile):
    start_target("family").record_to_exit(profile, "--tracer", tracer, "-i", 0.01)
    report = report_of(profile)
    assert calls_in(report)["epoll_pwait"]["calls"] == THREADS + CHILDREN
    assert report["lost"] == {}
    assert report["complete"]

    records = [json.loads(line) for line in profile.read_text().splitlines()]
    histograms = [record.get("histograms", {}).get("epoll_pwait") for record in records]
    histograms = list(filter(None, histograms))
    assert len(histograms) > 5
    assert sum(count for pairs in histograms for _, count in pairs) == THREADS + CHILDREN


def test_no_children_keeps_only_the_threads(tracer, start_target, profile):
    start_target("family").record_to_exit(profile, "--tracer", tracer, "--no-children")
    assert calls_in(report_of(profile))["epoll_pwait"]["calls"] == THREADS


@with_newest_bpftrace
def test_six_thousand_threads_are_counted_exactly(tracer, start_target, profile):
    start_target("crowd", "threads", 6007).record_to_exit(profile, "--tracer", tracer)
    report = report_of(profile)
    assert calls_in(report)["epoll_pwait"]["calls"] == 6007 * 7
    assert sum(calls_in(report)["close"]["errors"].values()) == 6007 * 3
    assert report["lost"] == {}


def test_errors_and_bytes_of_two_pids_and_no_bystander(tracer, start_target, profile):
    first, second, bystander = (start_target("traffic") for _ in range(3))
    with recording(profile, "--tracer", tracer, "-p", f"{first.pid},{second.pid}") as recorder:
        for target in bystander, first, second:
            target.release()
            target.process.wait()
        finish(recorder)
    calls = calls_in(report_of(profile))
    assert calls["recvfrom"]["calls"] == 2 * (101 + 53 + 11)
    assert calls["recvfrom"]["errors"] == {"EAGAIN": 2 * 53, "EBADF": 2 * 11}
    assert calls["sendto"]["calls"] == 2 * 101
    assert calls["recvfrom"]["bytes"] == calls["sendto"]["bytes"] == 2 * 101 * 13
    assert (calls["recvfrom"]["role"], calls["sendto"]["role"]) == ("receive", "send")


def test_servers_stuck_before_attach_are_shown(tracer, start_target, start_command, profile):
    target = start_target("traffic")
    spinner = start_command("sh", "-c", "echo ready; while :; do :; done")
    pids = f"{target.pid},{spinner.pid}"
    with recording(profile, "--tracer", tracer, "-p", pids, "-d", 1, "-i", 0.25) as recorder:
        text = finish(recorder)
    report = report_of(profile, "--by", "process")
    (spinning,) = (group for group in report["groups"] if group["pid"] == spinner.pid)
    assert 0.1 < spinning["cpu"]["user_ns"] / report["duration_ns"] < 1.05
    assert (spinning["name"], spinning["syscalls"]) == ("sh", [])

    (stuck,) = report["unfinished_calls"]
    assert (stuck["tid"], stuck["call"], stuck["before_start"]) == (target.pid, "read", True)
    assert stuck["duration_ns"] >= 0.9e9
    assert "before attach" in text

    read = calls_in(report)["read"]
    assert (read["calls"], read["wall_max_ns"], read["wall_p50_ns"]) == (0, None, None)
    assert abs(read["wall_ns"] - report["duration_ns"]) < 0.1e9
