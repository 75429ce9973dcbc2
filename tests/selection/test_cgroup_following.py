"""A recording by cgroup has exactly the calls that were made inside it."""

import subprocess

import pytest

import loopprof
from loopprof.collectors.bundled import bundled_file
from support.cli import assert_refused, finish, losses, recording, run, wait_for
from support.stepper import records_in, steps_by_pid, tell

pytestmark = pytest.mark.untimed
PROBE = bundled_file("bin/loopprof-probe")


def move(target, cgroup):
    cgroup.mkdir(exist_ok=True)
    (cgroup / "cgroup.procs").write_text(str(target.pid))


def threads_seen_last(profile):
    """Those that were asleep in a call at the end of the latest interval."""
    return sum("inside" in thread for thread in records_in(profile)[-1].get("threads", []))


def test_restarts_are_counted_from_their_first_call(cgroups, start_in, profile):
    service = cgroups / "web.slice/web.service"
    first, below = start_in(service, threads=3), start_in(service / "workers")
    bystander = start_in(cgroups / "web.slice/web.service2")
    with recording(profile, "--cgroup", service, "-i", 0.02) as recorder:
        for target in first, below, bystander:
            tell(target, "calls 101")
            target.close()
        second = start_in(service, threads=2)
        tell(second, "calls 211")
        second.close()

        # As systemd does, when the last unit of a slice is restarted.
        for folder in service / "workers", service, cgroups / "web.slice/web.service2":
            folder.rmdir()
        service.parent.rmdir()
        seen = len(records_in(profile))
        wait_for(lambda: len(records_in(profile)) > seen + 8)
        namesake = start_in(cgroups / "other.slice/web.service")
        third = start_in(service)
        for target in namesake, third:
            tell(target, "calls 307")
        finish(recorder, stop=True)

    expected = {first.pid: 3 * 101, below.pid: 101, second.pid: 2 * 211, third.pid: 307}
    assert steps_by_pid(profile) == expected
    report = loopprof.report(profile)
    assert {call.name: call.calls for call in report.syscalls}["execve"] == 2
    assert (losses(report.lost), report.complete) == ({}, True)
    target = report.sources[0].target
    assert target.cgroup == f"/{cgroups.name}/web.slice/web.service"
    assert f"cgroup {target.cgroup}" in " ".join(loopprof.render(report).split())
    assert {process.pid for process in target.processes} == {first.pid, below.pid}


def test_only_what_is_inside_counts(cgroups, start_target, profile):
    inside, outside = cgroups / "inside", cgroups / "outside"
    inside.mkdir()
    target = start_target("stepper", 1)
    with recording(profile, "--cgroup", inside) as recorder:
        tell(target, "calls 1")
        move(target, inside)
        tell(target, "calls 20")
        move(target, inside / "deeper")
        tell(target, "calls 300")
        move(target, outside)
        tell(target, "calls 4000")
        tell(target, f"into {inside}")
        move(target, inside)
        tell(target, "calls 50000")
        tell(target, f"into {outside}")
        finish(recorder, stop=True)
    steps = steps_by_pid(profile)
    assert steps.pop(target.pid) == 50320
    assert list(steps.values()) == [1009]
    assert losses(loopprof.report(profile).lost) == {}


def test_threads_follow_their_process_and_the_delay_is_told(cgroups, start_target, profile):
    (cgroups / "inside").mkdir()
    target = start_target("stepper", 5)
    with recording(profile, "--cgroup", cgroups / "inside", "-i", 0.02) as recorder:
        move(target, cgroups / "inside")
        wait_for(lambda: threads_seen_last(profile) == 5)
        tell(target, "calls 101")
        move(target, cgroups / "outside")
        wait_for(lambda: threads_seen_last(profile) == 0)
        tell(target, "calls 1000")
        finish(recorder, stop=True)
    assert steps_by_pid(profile) == {target.pid: 5 * 101}
    assert losses(loopprof.report(profile).lost) == {"threads_moved_unseen": 2 * 4}


def test_a_loss_in_a_budgets_gap_is_told(cgroups, start_target, profile):
    (cgroups / "inside").mkdir()
    target = start_target("stepper", 5)
    with recording(profile, "--cgroup", cgroups / "inside", "--budget", "0.01%") as recorder:
        wait_for(lambda: b'"interval"' in profile.read_bytes())
        move(target, cgroups / "inside")
        finish(recorder, stop=True)
    assert losses(loopprof.report(profile).lost) == {"threads_moved_unseen": 4}


def test_a_budget_follows_a_restart_too(cgroups, start_in, profile):
    service = cgroups / "web.service"
    first = start_in(service)
    with recording(profile, "--cgroup", service, "--budget", "50%") as recorder:
        first.close()
        service.rmdir()
        second = start_in(service)
        wait_for(lambda: tell(second, "calls 1000") and "getpgid" in profile.read_text())
        finish(recorder, stop=True)
    assert list(steps_by_pid(profile)) == [second.pid]
    assert 0 < loopprof.report(profile).observed_fraction < 1


@pytest.mark.parametrize("spelling", ["0::/{top}/{top}.service", "{top}"])
def test_the_standalone_probe_takes_a_cgroup(cgroups, start_in, profile, spelling):
    target = start_in(cgroups / f"{cgroups.name}.service")
    command = [PROBE, "--cgroup", spelling.format(top=cgroups.name)]
    if "/" not in spelling:
        assert_refused(subprocess.run(command, capture_output=True, text=True), 1, "both")
        command[-1] += ".service"
    with (
        profile.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE) as probe,
    ):
        try:
            assert probe.stderr.readline().startswith(b"attached")
            tell(target, "calls 101")
        finally:
            probe.terminate()
    assert steps_by_pid(profile) == {target.pid: 101}


def test_what_cannot_be_followed_is_refused(cgroups, start_in, profile):
    def probe(*arguments, within=()):
        return subprocess.run([*within, PROBE, *arguments], capture_output=True, text=True)

    start_in(cgroups / "web")
    arguments = ["record", "-o", profile, "--cgroup", cgroups]
    assert_refused(run(*arguments, "--tracer", "bpftrace"), 2, "cannot follow a cgroup", "libbpf")
    assert_refused(run(*arguments, "--no-children"), 2, "traced whole")
    assert_refused(probe("--cgroup", cgroups / "absent"), 1, "no cgroup")
    assert_refused(probe("--cgroup", cgroups, "-p", "1"), 2, "traced whole")
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    assert_refused(probe("--cgroup", cgroups, within=container), 1, "outside this pid namespace")
    (cgroups / "pool/threads").mkdir(parents=True)
    (cgroups / "pool/threads/cgroup.type").write_text("threaded")
    assert_refused(probe("--cgroup", cgroups / "pool/threads"), 1, "holds threads")
    assert not profile.exists()
