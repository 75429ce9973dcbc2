"""The script for FreeBSD and macOS, as far as Linux's DTrace can take it.

Linux has no kevent call and no vtimestamp, so the runs aim the script's clauses at the kqueue
double's kevent function, through the pid provider, and read the wall clock instead.
"""

import http.client
import os
import signal
import subprocess
from pathlib import Path

import pytest
from server.harness import build, settled

import loopprof
from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.tracers.scripted.dtrace import DTraceTracer
from loopprof.lab.server import ServerOptions, running_server
from support.cli import REPOSITORY
from support.tracers import select_tracer

SCRIPT = REPOSITORY / "probes/dtrace/syscalls-bsd.d"
DOUBLE = REPOSITORY / "tests/server/kqueue_double"
KEVENT = "pid$target:a.out:kevent"

pytestmark = [pytest.mark.untimed, pytest.mark.usefixtures("root")]


def command_that_grabs_the_target(tracer, spec, pids, scratch, command=DTraceTracer.command):
    """The pid provider finds no symbols without -p."""
    return [*command(tracer, spec, pids, scratch), "-p", str(pids[0])]


@pytest.fixture
def aim_script_at(tmp_path, monkeypatch):
    def aim(*functions):
        text = SCRIPT.read_text().replace("vtimestamp", "timestamp")
        # With this, only Linux's dtrace spins.
        text = text.replace("#pragma D option switchrate=50hz", "")
        for probe in "entry", "return":
            text = text.replace(f"syscall:::{probe}", ", ".join(f"{f}:{probe}" for f in functions))
        text = text.replace("syscall::*kevent*", KEVENT if KEVENT in functions else "syscall::none")
        script = tmp_path / SCRIPT.name
        script.write_text(text)
        monkeypatch.setattr(DTraceTracer, "source", lambda _: script)
        if KEVENT in functions:
            monkeypatch.setattr(DTraceTracer, "command", command_that_grabs_the_target)
        return select_tracer("dtrace", monkeypatch)

    return aim


def test_it_compiles(tmp_path, monkeypatch):
    script = tmp_path / SCRIPT.name
    script.write_text(SCRIPT.read_text().replace("vtimestamp", "timestamp").replace("$target", "1"))
    # dtrace takes many seconds to exit. Its complaint at a second program shows that it is done.
    second = "BEGIN { trace(end_of_the_test); }"
    command = [select_tracer("dtrace", monkeypatch), "-e", "-Z", "-s", script, "-n", second]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as dtrace:
        complaint = dtrace.stderr.readline()
        dtrace.kill()
    assert "failed to resolve end_of_the_test" in complaint


def test_kevent_counts_equal_the_reference_servers_own(tmp_path, aim_script_at):
    programs = build(tmp_path / "build", f"-DCMAKE_C_FLAGS=-I{DOUBLE}", "-DCMAKE_BUILD_TYPE=Debug")
    tracer = aim_script_at(KEVENT, "syscall::accept4", "syscall::epoll_wait")
    options = ServerOptions(mechanism="kqueue")
    with running_server(options, executable=programs / "loopprof-server") as server:
        served = []

        def load():
            before = settled(server)
            for _ in range(53):
                connection = http.client.HTTPConnection("127.0.0.1", server.port)
                connection.request("GET", "/")
                connection.getresponse().read()
                connection.close()
            served.append(settled(server).since(before))
            os.kill(server.pid, signal.SIGKILL)

        path = tmp_path / "out.loopprof"
        report = loopprof.record(path, pids=[server.pid], tracer=tracer, on_attached=load).report

    rows = {row.name: row for row in report.syscalls}
    assert served[0].accepted == 53
    assert (rows["kevent"].calls, rows["kevent"].role) == (served[0].calls["kevent"], "wait")
    assert rows["accept4"].calls == served[0].calls["accept4"]


def test_kevent_without_room_registers_and_an_orphan_is_followed(tmp_path, aim_script_at):
    program = tmp_path / "kevent_caller"
    source = Path(__file__).with_name("kevent_caller.c")
    subprocess.run(["cc", f"-I{DOUBLE}", source, "-o", program], check=True)
    tracer = aim_script_at(KEVENT, "syscall::close", "syscall::fork", "syscall::epoll_wait")
    with subprocess.Popen([program], stdin=subprocess.PIPE, bufsize=0) as target:
        report = loopprof.record(
            tmp_path / "out.loopprof",
            pids=[target.pid],
            tracer=tracer,
            on_attached=lambda: target.stdin.write(b"\n"),
        ).report

    assert {row.name: (row.calls, row.role) for row in report.syscalls} == {
        "kevent:register": (13, "control"),
        "kevent": (29, "wait"),
        "epoll_wait": (29, "other"),
        "fork": (2, "other"),
        "close": (7, "other"),
    }


def test_no_matching_probe_is_an_error(tmp_path, aim_script_at):
    tracer = aim_script_at("syscall::no_such_call")
    with pytest.raises(LoopprofError, match=r"no probes fire.*kldload dtraceall.*csrutil"):
        loopprof.record(tmp_path / "out.loopprof", command=["true"], tracer=tracer)
