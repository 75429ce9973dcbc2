"""What becomes of a `-- COMMAND`: its output, its status and what it leaves behind."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

import loopprof
from support.cli import LOOPPROF, calls_in, losses, recording, report_of, run, wait_for
from support.processes import children_of, has_ended
from support.servers import NGINX_CONFIG, free_port

pytestmark = [pytest.mark.untimed, pytest.mark.usefixtures("root")]
# No newline, so that either would spoil the line that follows it.
TALKER = ["sh", "-c", "printf OUT; printf ERR >&2"]


def assert_whole(profile, text):
    profile.write_text(text)
    report = report_of(profile)
    assert (report["complete"], losses(report["lost"]), calls_in(report)["write"]["calls"]) == (
        True,
        {},
        2,
    )
    assert "OUT" not in text and "ERR" not in text


@pytest.mark.parametrize("output", ["-", "/dev/stdout", "/dev/fd/1"])
def test_its_output_gives_way_to_the_profile(profile, output):
    result = run("record", "-o", output, "--", *TALKER)
    assert_whole(profile, result.stdout)
    assert result.stderr.endswith("OUTERR")


def test_its_errors_give_way_too(profile):
    result = run("record", "-o", "/dev/stderr", "--", *TALKER)
    assert result.stdout.startswith("OUTERR")
    assert_whole(profile, re.sub(r"(?m)^(attached|saved) .*\n", "", result.stderr))


def test_with_nowhere_else_to_go_its_output_is_discarded_with_a_warning():
    command = [LOOPPROF, "record", "-o", "-", "--", *TALKER]
    text = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert "output is discarded" in text
    assert "OUT" not in text and "ERR" not in text


@pytest.mark.parametrize(("name", "count"), [("nginx", 3), ("redis-server", 1)])
def test_a_daemon_is_named_and_left_alone(tmp_path, profile, name, count):
    port = free_port()
    config = NGINX_CONFIG.format(port=port).replace("daemon off;", "")
    (tmp_path / "nginx.conf").write_text(config)
    words = ["-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]
    if name == "redis-server":
        words = ["--daemonize", "yes", "--bind", "127.0.0.1", "--port", port, "--save", ""]
        words += ["--pidfile", tmp_path / "redis.pid"]
    result = run("record", "-o", profile, "-d", 1, "--", name, *words, cwd=tmp_path)
    master = psutil.Process(int(next(tmp_path.glob("*.pid")).read_text()))
    family = [master, *master.children()]
    try:
        assert (result.returncode, len(family)) == (0, count)
        (warning,) = [line for line in result.stderr.splitlines() if "left" in line]
        named = set(re.findall(r"(\S+) \(pid (\d+)\)", warning))
        assert named == {(name, str(process.pid)) for process in family}
        assert not any(has_ended(process.pid) for process in family)
    finally:
        for process in family:
            process.kill()


def test_only_its_own_orphans_are_named_even_if_they_are_not_traced(profile, tmp_path):
    pid_file = tmp_path / "pid"
    command = ["sh", "-c", '(setsid sleep 60 & echo $! >"$0"); exit 3', pid_file]
    with subprocess.Popen(["sleep", "60"]) as bystander:
        try:
            recorded = loopprof.record(profile, command=command, children=False)
        finally:
            bystander.kill()
            os.kill(orphan := int(pid_file.read_text()), signal.SIGKILL)
    assert (recorded.exit_status, recorded.left_running) == (3, {orphan: "sleep"})


def test_one_that_leaves_nothing_gets_no_warning(profile):
    assert "warning" not in run("record", "-o", profile, "--", "sh", "-c", "true | true").stderr


def test_ctrl_c_reaches_it_and_its_status_is_kept(profile):
    command = [LOOPPROF, "record", "-o", profile, "--", "sh", "-c", "echo ready; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as recorder:
        recorder.stdout.readline()
        os.killpg(recorder.pid, signal.SIGINT)
        assert b"Flat profile" in recorder.communicate()[0]
    assert recorder.returncode == 128 + signal.SIGINT


@pytest.mark.parametrize("victim", ["loopprof", "keeper"])
def test_a_kill_9_leaves_no_keeper_and_no_made_up_status(profile, victim):
    with recording(profile, "--", "sh", "-c", "echo $$ $PPID; exec sleep 60 >&- 2>&-") as recorder:
        pid, keeper_pid = map(int, recorder.stdout.readline().split())
        command = psutil.Process(pid)
        try:
            assert keeper_pid in children_of(recorder.pid)
            os.kill(recorder.pid if victim == "loopprof" else keeper_pid, signal.SIGKILL)
            wait_for(lambda: has_ended(keeper_pid))
            if victim == "keeper":
                recorder.terminate()
                assert f"(pid {pid}), so its exit status is unknown" in recorder.communicate()[1]
                assert recorder.returncode == 1
        finally:
            with suppress(psutil.NoSuchProcess):
                command.kill()
