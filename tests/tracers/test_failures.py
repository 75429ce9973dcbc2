"""A tracer that fails gives its cause and the fix, keeps what it had, and leaves nothing behind."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import loopprof
from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.tracers.scripted.bpftrace import BpftraceTracer
from support.attachment import Attachment
from support.cli import (
    LOOPPROF,
    assert_refused,
    calls_in,
    finish,
    recording,
    report_of,
    run,
    wait_for,
)
from support.processes import descendants, has_ended

pytestmark = [pytest.mark.untimed, pytest.mark.usefixtures("root")]

ONE_INTERVAL = """cat <<END
loopprof start format=1 tracer=dtrace os=linux arch=x86_64 pid=7 ns=0 time=9.0
loopprof totals 1000000000
@calls[7, 0]: 31
@pid[7]: 7
@written_totals: 1
END
"""


@pytest.fixture
def record_with_fake(tmp_path, monkeypatch, profile):
    """Records with a shell script in place of dtrace."""

    def record(script):
        fake = tmp_path / "dtrace"
        fake.write_text(f"#!/bin/sh\n{script}")
        fake.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        return run("record", "--tracer", "dtrace", "-o", profile, "-p", os.getpid())

    return record


def test_a_missing_tracer_names_its_package(monkeypatch, profile):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(LoopprofError, match=r"bpftrace is not installed\. Install the bpftrace"):
        loopprof.record(profile, pids=[os.getpid()], tracer="bpftrace")
    assert not profile.exists()


def test_a_script_that_does_not_compile_gives_the_compilers_words(monkeypatch, profile, tmp_path):
    broken = tmp_path / "syscalls.bt"
    broken.write_text(BpftraceTracer().source().read_text() + "i:s:1 { no_such_function(); }")
    monkeypatch.setattr(BpftraceTracer, "source", lambda _: broken)
    with pytest.raises(LoopprofError, match=r"ERROR.*no_such_function.*0\.17 to 0\.27"):
        loopprof.record(profile, pids=[os.getpid()], tracer="bpftrace")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo hello", ["without attaching", "'hello'", "--tracer"]),
        ("echo 'Usage /usr/bin/dtrace [--help] [-h | -G]'; exit 1", ["SystemTap"]),
        (
            "echo 'dtrace: probe description sdt:::x does not match any probes' >&2; exit 1",
            ["does not match any probes", "CONFIG_FTRACE_SYSCALLS"],
        ),
        (
            "echo 'dtrace: system integrity protection is on, some features will not be available'"
            " >&2; echo 'error: no probes fire for system calls'; exit 1",
            ["no probes fire", "System Integrity Protection", "csrutil enable --without dtrace"],
        ),
        (
            "echo 'dtrace: failed to initialize dtrace: DTrace requires additional privileges' >&2"
            "; exit 1",
            ["additional privileges", "Run as root"],
        ),
        (
            "echo \"dtrace: could not enable tracing: failed to create BPF map 'state':\" >&2"
            "; exit 1",
            ["BPF map", "Run as root"],
        ),
    ],
)
def test_a_tracer_that_never_attaches_leaves_no_profile(record_with_fake, profile, script, words):
    assert_refused(record_with_fake(script), 1, *words)
    assert not profile.exists()


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("echo 'dtrace: processing aborted: out of luck' >&2; exit 1", "out of luck"),
        ("exit 0", "ended before its last totals"),
        ("echo 'loopprof totals 2'; echo '@calls[7]: x'; exec sleep 60", "'@calls[7]: x'"),
    ],
)
def test_a_tracer_that_fails_later_keeps_its_intervals(record_with_fake, profile, ending, cause):
    result = record_with_fake(ONE_INTERVAL + ending)
    assert result.returncode == 1
    assert cause in result.stderr
    report = report_of(profile)
    assert (report["complete"], calls_in(report)["read"]["calls"]) == (False, 31)


def test_drops_and_faults_on_standard_error_are_lost(record_with_fake, profile):
    messages = """cat >&2 <<END
dtrace: 41 aggregation drops on CPU 1
dtrace: error on enabled probe ID 3 (ID 9: syscall::read:entry): invalid address (0x0) in action #1
dtrace: error in dt_clause_3 for probe ID 9 (sdt:sched::sched_switch): invalid address (0x0)
END
"""
    assert record_with_fake(messages + ONE_INTERVAL.replace("f totals", "f final")).returncode == 0
    assert report_of(profile)["lost"] == {"aggregation_drops": 41, "probe_faults": 2}


def uprobes_of(pid):
    script = "mount -t tracefs none /sys/kernel/debug && cat /sys/kernel/debug/uprobe_events"
    events = subprocess.check_output(["unshare", "--mount", "sh", "-c", script], text=True)
    return [line for line in events.splitlines() if f"_{pid}_" in line]


@pytest.mark.parametrize("tracer", ["bcc", "bpftrace", "dtrace"], indirect=True)
def test_a_killed_tracer_is_reported_and_leaves_only_its_intervals(tracer, start_target, profile):
    target = start_target("traffic")
    with recording(profile, "--tracer", tracer, "-p", target.pid, "-i", 0.05) as recorder:
        wait_for(lambda: b'"interval"' in profile.read_bytes())
        attachment, processes = Attachment(recorder.pid), descendants(recorder.pid)
        assert bool(uprobes_of(attachment.tracer.pid)) == (tracer == "dtrace")
        attachment.tracer.kill()
        messages = recorder.communicate()[1]
    assert recorder.returncode == 1
    assert f"{tracer} was ended by a signal (Killed)" in messages
    assert report_of(profile)["duration_ns"] > 0
    assert all(has_ended(process.pid) for process in processes)
    assert uprobes_of(attachment.tracer.pid) == []
    attachment.wait_until_gone()
    target.run_to_exit()


def test_d_ends_the_tracer_while_loopprof_is_suspended(start_target, profile):
    pid = start_target("traffic").pid
    with recording(profile, "--tracer", "bcc", "-p", pid, "-d", 2, "-i", 60) as recorder:
        recorder.send_signal(signal.SIGSTOP)
        wait_for(lambda: all(has_ended(process.pid) for process in descendants(recorder.pid)))
        recorder.send_signal(signal.SIGCONT)
        finish(recorder)
    report = report_of(profile)
    assert report["complete"]
    assert report["duration_ns"] >= 2e9


def test_the_tracer_ends_and_no_mount_stays_when_loopprof_is_killed(start_target, profile):
    mounts = Path("/proc/self/mounts").read_text()
    with recording(profile, "--tracer", "bpftrace", "-p", start_target("traffic").pid) as recorder:
        processes = descendants(recorder.pid)
        assert "bpftrace" in [process.name() for process in processes]
        assert Path("/proc/self/mounts").read_text() == mounts
        recorder.kill()
    wait_for(lambda: all(has_ended(process.pid) for process in processes))


def test_ctrl_c_reaches_the_whole_group_and_the_recording_is_complete(start_target, profile):
    command = [LOOPPROF, "record", "--tracer", "bcc", "-o", profile, "-p"]
    with subprocess.Popen(
        [*command, str(start_target("traffic").pid)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as recorder:
        assert recorder.stderr.readline().startswith(b"attached")
        os.killpg(recorder.pid, signal.SIGINT)
        finish(recorder)
    assert report_of(profile)["complete"]


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_kill_9_during_the_attach_leaves_no_temporary_folder(tmp_path, profile, kill):
    scratch, fake = tmp_path / "scratch", tmp_path / "dtrace"
    scratch.mkdir()
    fake.write_text(f"#!/bin/sh\ntouch {tmp_path}/started\nexec sleep 60")
    fake.chmod(0o755)
    env = os.environ | {"TMPDIR": str(scratch), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = [LOOPPROF, "record", "--tracer", "dtrace", "-o", profile, "-p", str(os.getpid())]
    with subprocess.Popen(command, env=env, start_new_session=True) as recorder:
        wait_for((tmp_path / "started").exists)
        processes = descendants(recorder.pid)
        assert list(scratch.glob("*/syscalls.d"))
        kill(recorder.pid, signal.SIGKILL)
    wait_for(lambda: all(has_ended(process.pid) for process in processes))
    assert list(scratch.iterdir()) == []
