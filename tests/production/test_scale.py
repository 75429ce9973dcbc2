"""At scale, counts are exact or add up with the stated loss, and memory levels off."""

import json
import os
import resource
import signal
import time
from collections import Counter

import pytest

from support.cli import calls_in, finish, losses, recording, report_of, unavailable, wait_for
from support.processes import children_of
from support.servers import real_server

pytestmark = [pytest.mark.untimed, pytest.mark.usefixtures("root")]
STRAY_ACCEPTS = "accepts_without_a_listener"


def intervals_in(profile):
    records = map(json.loads, profile.read_bytes().split(b"\n")[:-1])
    return [record for record in records if record["type"] == "interval"]


def await_fresh_interval(profile):
    """Returns one that began after this call."""
    now_ns = time.monotonic_ns()
    fresh = wait_for(lambda: [each for each in intervals_in(profile) if each["start_ns"] > now_ns])
    return fresh[0]


def by_port(listeners):
    return {int(each["address"].rpartition(":")[2]): each for each in listeners}


def test_attaching_to_ten_thousand_threads(start_target, ask, profile):
    target = start_target("throng", "threads", 10007)
    with recording(profile, "-p", target.pid, "-i", 0.2) as recorder:
        ask(target)
        finish(recorder, stop=True)
    report = report_of(profile)
    assert calls_in(report)["getppid"]["calls"] == 7 * 10007
    assert calls_in(report)["close"]["errors"] == {"EBADF": 3 * 10007}
    assert losses(report["lost"]) == {}


def test_memory_levels_off_under_a_thousand_processes_a_second(attach, start_target, ask, profile):
    target = start_target("throng", "processes", 1201)
    with profile.open("w") as output:
        probe, attachment = attach("probe", "-p", target.pid, "-i", 0.05, stdout=output)
    kernel_bytes = attachment.kernel_bytes()
    ask(target)
    resident_bytes = attachment.tracer.memory_info().rss
    ask(target)
    assert attachment.tracer.memory_info().rss - resident_bytes < 2e6
    # Each process had about 700 bytes of task storage.
    wait_for(lambda: attachment.kernel_bytes() - kernel_bytes < 100e3)
    probe.terminate()
    assert probe.wait() == 0

    report = report_of(profile, "--by", "process")
    calls = calls_in(report)
    assert calls["getppid"]["calls"] == 2 * 1201 * 7
    assert calls["close"]["errors"] == {"EBADF": 2 * 1201 * 3}
    # Over 2,047 have rows of their own, so slots were used again.
    assert (losses(report["lost"]), len(report["groups"])) == ({}, 2 * 1201 + 1)
    # A child returns from a clone that it never entered.
    assert calls["clone"]["calls"] == 2 * 1201
    assert [each["pid"] for each in report["groups"] if "clone" in calls_in(each)] == [target.pid]


def test_nineteen_thousand_connections_hide_no_listener(start_puppet, ask, profile):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 19_100:
        unavailable("the hard limit on open files is too low")
    target = start_puppet()
    ask(target, "listen(80)")
    with recording(profile, "-p", target.pid, "-i", 0.2) as recorder:
        ask(target, "hold_connections(80, 19001)")
        assert int(ask(target, "listen(81)")) > 19001
        ask(target, "serve(81, 13)")
        wait_for(lambda: by_port(await_fresh_interval(profile)["listeners"])[81]["pids"])
        finish(recorder, stop=True)
    report = report_of(profile)
    listeners = by_port(report["listeners"])
    assert {port: each["accepted"] for port, each in listeners.items()} == {80: 19001, 81: 13}
    assert listeners[80]["pids"] == listeners[81]["pids"] == [target.pid]
    assert (calls_in(report)["accept4"]["calls"], losses(report["lost"])) == (19001 + 13, {})


def test_a_hung_server_with_many_files_shows_only_its_new_drops(start_puppet, ask, profile):
    target = start_puppet()
    ask(target, "hold_files(600), listen(80, backlog=4), knock(80, 5 + 7)")
    ask(target, "[each.close() for each in kept[-7:]]")
    with recording(profile, "-p", target.pid, "-i", 0.1) as recorder:
        ask(target, "knock(80, 3), [each.close() for each in kept[-3:]]")
        await_fresh_interval(profile)
        finish(recorder, stop=True)
    (listener,) = report_of(profile)["listeners"]
    assert (listener["pids"], listener["queue_max"], listener["drops"]) == ([target.pid], 5, 3)


def test_listeners_that_come_and_go_leave_room_for_the_next(start_puppet, ask, profile):
    """Many more of them than the kernel's map holds, some of them within one interval."""
    target = start_puppet()
    with recording(profile, "-p", target.pid, "-i", 0.25) as recorder:
        for ports in range(1000, 1601), range(2000, 2101):
            ask(target, f"[(listen(port), serve(port, 3), close(port)) for port in {ports}]")
            await_fresh_interval(profile)
        ask(target, "listen(80), serve(80, 13)")
        last = await_fresh_interval(profile)
        finish(recorder, stop=True)
    report = report_of(profile)
    accepted = {port: each["accepted"] for port, each in by_port(report["listeners"]).items()}
    assert accepted[80] == 13
    assert sum(accepted.values()) + report["lost"][STRAY_ACCEPTS] == 3 * (601 + 101) + 13
    assert len(last["listeners"]) <= 2


def test_a_childs_network_namespace_is_watched_and_then_let_go(attach, start_puppet, ask, profile):
    script = 'echo ready; read _; "$@"; echo gone; read _'
    target = start_puppet("sh", "-c", script, "sh")
    with profile.open("w") as output:
        _, attachment = attach("probe", "-p", target.pid, "-i", 0.05, stdout=output)
    await_fresh_interval(profile)
    files = len(attachment.tracer.open_files())
    assert ask(target) == "ready"
    ask(target, "listen(80)")
    wait_for(lambda: await_fresh_interval(profile)["listeners"])
    assert len(attachment.tracer.open_files()) == files + 1
    assert ask(target, "os._exit(0)") == "gone"
    wait_for(lambda: len(attachment.tracer.open_files()) == files)


def test_an_nginx_reload(tmp_path, profile):
    def workers():
        return set(children_of(server.pid))

    with real_server("nginx", tmp_path) as server:
        wait_for(lambda: len(workers()) == 2)
        old = workers()
        with recording(profile, "-p", server.pid, "-i", 0.05) as recorder:
            for request in range(211):
                if request == 50:
                    os.kill(server.pid, signal.SIGHUP)
                if request == 150:
                    wait_for(lambda: not workers() & old)
                assert b"200 OK" in server.ask()
            new = workers()
            holders = {server.pid, *new}
            wait_for(lambda: set(await_fresh_interval(profile)["listeners"][0]["pids"]) == holders)
            finish(recorder, stop=True)
    report = report_of(profile, "--by", "process")
    replies = Counter(
        {each["pid"]: calls_in(each).get("writev", {}).get("calls", 0) for each in report["groups"]}
    )
    assert (replies.total(), losses(report["lost"])) == (211, {})
    assert sum(replies[pid] for pid in old) >= 50
    assert sum(replies[pid] for pid in new) >= 61
    assert [each["accepted"] for each in report["listeners"]] == [211]
