"""The contract that every tracer keeps, against targets whose answers are known."""

import json
import os
import signal
import time

import pytest

from support.cli import calls_in, finish, losses, recording, report_of, wait_for
from support.processes import charged_ns, children_of, wait_until_idle
from support.targets import pids_of
from support.tracers import with_newest_bpftrace

pytestmark = pytest.mark.untimed

# The calls of each member of tests/targets/family.c.
MAIN, OLD_THREAD, NEW_THREAD = 50021, 100003, 70001
OLD_CHILD, NEW_CHILD, AFTER_EXEC, ORPHAN = 20011, 10007, 1009, 5003
THREADS = MAIN + OLD_THREAD + NEW_THREAD
CHILDREN = OLD_CHILD + NEW_CHILD + AFTER_EXEC + ORPHAN
IN_A_CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc", "--net"]


def check_every_call_is_in_a_histogram(profile):
    records = [json.loads(line) for line in profile.read_text().splitlines()]
    histograms = [record.get("histograms", {}).get("epoll_pwait") for record in records]
    histograms = list(filter(None, histograms))
    assert len(histograms) > 5
    assert sum(sum(run[1:]) for runs in histograms for run in runs) == 2 * (THREADS + CHILDREN)


def check_errors_and_bytes_of_two_targets(calls):
    assert calls["recvfrom"]["calls"] == 2 * (101 + 53 + 11)
    assert calls["recvfrom"]["errors"] == {"EAGAIN": 2 * 53, "EBADF": 2 * 11}
    assert calls["sendto"]["calls"] == 2 * 101
    assert calls["recvfrom"]["bytes"] == calls["sendto"]["bytes"] == 2 * 101 * 13
    assert (calls["recvfrom"]["role"], calls["sendto"]["role"]) == ("receive", "send")


@with_newest_bpftrace
def test_threads_forks_execs_and_orphans_on_the_host_and_in_a_container(
    tracer, start_target, start_command, compiled, profile
):
    bystander = start_target("traffic")
    targets = [start_target(name) for name in ("family", "traffic", "traffic")]
    container = start_command(*IN_A_CONTAINER, compiled("family"))
    (contained_pid,) = children_of(container.pid)
    pids = f"{pids_of(targets)},{contained_pid}"
    with recording(profile, "--tracer", tracer, "-p", pids, "-i", 0.01) as recorder:
        container.release()
        for target in bystander, *targets:
            target.run_to_exit()
        finish(recorder)
    report = report_of(profile, "--by", "process")
    groups = {group["pid"]: calls_in(group) for group in report["groups"]}
    assert calls_in(report)["epoll_pwait"]["calls"] == 2 * (THREADS + CHILDREN)
    for pid in targets[0].pid, contained_pid:
        assert groups[pid]["epoll_pwait"]["calls"] == THREADS
    assert losses(report["lost"]) == {}
    assert report["complete"]
    check_every_call_is_in_a_histogram(profile)
    check_errors_and_bytes_of_two_targets(calls_in(report))


@with_newest_bpftrace
def test_no_children_keeps_only_the_threads_even_six_thousand(tracer, start_target, profile):
    family, crowd = start_target("family"), start_target("crowd", "threads", 6007)
    pids = pids_of([family, crowd])
    with recording(profile, "--tracer", tracer, "-p", pids, "--no-children") as recorder:
        family.run_to_exit()
        crowd.run_to_exit()
        finish(recorder)
    report = report_of(profile)
    assert calls_in(report)["epoll_pwait"]["calls"] == THREADS + 6007 * 7
    assert sum(calls_in(report)["close"]["errors"].values()) == 6007 * 3
    assert losses(report["lost"]) == {}


def test_servers_stuck_before_attach_are_shown(tracer, start_target, start_command, profile):
    target = start_target("traffic")
    # It leaves the CPU to the other tests until the tracer has started.
    spinner = start_command("nice", "-n19", "sh", "-c", "echo ready; while :; do :; done")
    wait_until_idle(target.pid)
    pids = pids_of([target, spinner])
    with recording(profile, "--tracer", tracer, "-p", pids, "-i", 0.25) as recorder:
        os.setpriority(os.PRIO_PROCESS, spinner.pid, 0)
        before_ns = charged_ns(spinner.pid)
        time.sleep(1)
        wait_for(lambda: charged_ns(spinner.pid) - before_ns > 0.5e9)
        spun_ns = charged_ns(spinner.pid) - before_ns
        text = finish(recorder, stop=True)
    os.kill(spinner.pid, signal.SIGKILL)
    report = report_of(profile, "--by", "process")
    (spinning,) = (group for group in report["groups"] if group["pid"] == spinner.pid)
    assert 0.5 * spun_ns < spinning["cpu"]["user_ns"] < 1.05 * report["duration_ns"]
    assert (spinning["name"], spinning["syscalls"]) == ("sh", [])

    (stuck,) = report["unfinished_calls"]
    assert (stuck["tid"], stuck["call"], stuck["before_start"]) == (target.pid, "read", True)
    assert stuck["duration_ns"] >= 0.9e9
    assert "before attach" in text

    read = calls_in(report)["read"]
    assert (read["calls"], read["wall_max_ns"], read["wall_p50_ns"]) == (0, None, None)
    assert abs(read["wall_ns"] - report["duration_ns"]) < 0.1e9
