"""Which threads a recording by pid takes in, at the edges of the kernel's behaviour."""

import pytest

import loopprof
from support.cli import finish, losses, recording, unavailable, wait_for
from support.stepper import steps_by_pid, steps_in, tell

pytestmark = [pytest.mark.untimed, pytest.mark.usefixtures("root")]


def test_a_descendant_150_deep_is_traced(start_target, profile):
    target = start_target("stepper", 1, 150)
    with recording(profile, "-p", target.pid) as recorder:
        tell(target, "calls 101")
        finish(recorder, stop=True)
    assert list(steps_by_pid(profile).values()) == [101]
    assert losses(loopprof.report(profile).lost) == {}


def test_a_thread_that_execs_takes_the_id_that_ps_shows(start_target, profile):
    target = start_target("stepper", 3)
    with recording(profile, "-p", target.pid) as recorder:
        assert tell(target, "exec") == "ready"
        tell(target, "calls 101")
        target.close()
        finish(recorder)
    groups = loopprof.report(profile, by="thread").groups
    assert [(group.tid, steps_in(group)) for group in groups if steps_in(group)] == [
        (target.pid, 101)
    ]


def test_a_thread_that_io_uring_starts_is_followed(start_target, profile):
    target = start_target("stepper", 1)
    with recording(profile, "-p", target.pid, "-i", 0.02):
        if tell(target, "ring") != "done":
            unavailable("this kernel does not allow io_uring")
        wait_for(lambda: f'"iou-sqp-{target.pid}"' in profile.read_text())


def test_two_recordings_of_one_target_are_both_exact(start_target, tmp_path):
    target = start_target("stepper", 2)
    first, second = tmp_path / "first.loopprof", tmp_path / "second.loopprof"
    with recording(first, "-p", target.pid) as first_recorder:
        tell(target, "calls 1")
        with recording(second, "-p", target.pid) as second_recorder:
            tell(target, "calls 20")
            finish(first_recorder, stop=True)
            tell(target, "calls 300")
            finish(second_recorder, stop=True)
    assert steps_by_pid(first) == {target.pid: 2 * 21}
    assert steps_by_pid(second) == {target.pid: 2 * 320}
    assert losses(loopprof.report(first).lost) == losses(loopprof.report(second).lost) == {}
