"""`loopprof top` in tmux, on real processes."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from support.cli import LOOPPROF, calls_in, report_of, wait_for
from support.processes import has_ended
from support.terminal import Terminal

pytestmark = [pytest.mark.untimed, pytest.mark.usefixtures("root")]

TITLE = "loopprof top:"
# What each thread calls itself, and what the screen must show.
NAMES = {
    "<script>": "<script>",
    "=1+1": "=1+1",
    "[bold]x": "[bold]x",
    "\x1b]2;owned\x07": r"\x1b]2;owned\x07",
    "$x$": "$x$",
    "bad\udcff": r"bad\xff",
}


@pytest.fixture
def terminal(tmp_path):
    # The path of a socket has to be short.
    with tempfile.TemporaryDirectory() as folder:
        terminal = Terminal(tmp_path, Path(folder, "tmux"))
        yield terminal
        terminal.close()


@pytest.fixture
def idle(start_target):
    return start_target("traffic")


def run_changed(terminal, change, *arguments):
    """Runs loopprof after some lines of Python."""
    script = terminal.folder / "changed.py"
    script.write_text(f"{change}\nfrom loopprof.cli import main\nmain()\n")
    terminal.run(script, *arguments, program=sys.executable)


def test_a_whole_visit(terminal, start_target):
    target = start_target("named_threads", *NAMES)
    terminal.run("top", "-p", target.pid)
    terminal.wait_for(TITLE)
    target.release()
    terminal.wait_for("loop-stall", without="so far")
    target.release()
    terminal.wait_for("The target exited")

    terminal.press("l", "l", "s")
    screen = terminal.wait_for(" all ", "calls▼", "Event loops", "Listeners", "Recent stalls")
    assert re.search(r"\n> .* 21,000 .* getppid", screen)

    terminal.press("t", "t", "z")
    terminal.wait_for("Threads", *NAMES.values())
    assert "owned" not in terminal.title()
    terminal.press("s", "s", "Enter")
    assert re.search(r" 6,000 .* getppid", terminal.wait_for(r"bad\xff (pid"))

    terminal.press("q", "q", "Tab", "Enter")
    terminal.wait_for("Stall of", "Blocked in clock_nanosleep", "(named_threads)")
    terminal.press("q", "Tab", "Enter")
    terminal.wait_for("Advice", "Replace the sleep with a timer", "evidence")
    terminal.press("?")
    terminal.wait_for("Pause the screen")

    terminal.press("q")
    terminal.resize(20, 5)
    terminal.wait_for("? help", without="quit  Enter")
    terminal.resize(170, 50)
    assert re.search(r"Flat profile .* Threads", terminal.wait_for("busy p50", "a report"))

    (terminal.folder / "taken").write_text("precious")
    for name, answer in ("taken", "taken exists"), ("[b]seen", "Saved"):
        terminal.press("w")
        terminal.wait_for("Esc cancels")
        terminal.press(name, "Enter")
        terminal.wait_for(answer, without="Esc cancels")
    terminal.press("q")
    assert "as [b]seen" in terminal.wait_until_restored()
    assert (terminal.folder / "taken").read_text() == "precious"
    report = report_of(terminal.folder / "[b]seen")
    assert "main" in [frame["function"] for frame in report["stalls"][0]["stack"]]
    assert report["complete"]
    assert not report["warnings"]
    assert calls_in(report)["getppid"]["calls"] == 21_000


@pytest.mark.parametrize("ending", ["C-c", signal.SIGTERM, signal.SIGHUP], ids=str)
def test_the_terminal_is_restored(terminal, idle, ending):
    terminal.run("top", "-p", idle.pid)
    terminal.wait_for(TITLE)
    (probe,) = terminal.process().children()
    if isinstance(ending, str):
        terminal.press(ending)
    else:
        terminal.process().send_signal(ending)
    assert TITLE not in terminal.wait_until_restored()
    assert has_ended(probe.pid)


def test_the_terminal_is_restored_after_a_bug(terminal, idle):
    bug = "from loopprof.top.view import View\nView.toggle_zoom = lambda self: 1 / 0"
    run_changed(terminal, bug, "top", "-p", idle.pid)
    terminal.wait_for(TITLE)
    terminal.press("z")
    assert "ZeroDivisionError" in terminal.wait_until_restored(status=1)


def test_nothing_outlives_a_lost_terminal(terminal, idle):
    terminal.run("top", "-p", idle.pid)
    terminal.wait_for(TITLE)
    processes = [terminal.process(), *terminal.process().children()]
    terminal.close()
    wait_for(lambda: all(has_ended(each.pid) for each in processes))


@pytest.mark.parametrize("keys_too", [True, False])
def test_a_hang_up_without_a_signal_ends_it_quietly(idle, keys_too):
    screen, drawn_on = os.openpty()
    keyboard, typed_on = os.openpty()
    streams = {"stdin": drawn_on if keys_too else typed_on, "stdout": drawn_on, "stderr": drawn_on}
    command = [LOOPPROF, "top", "-p", str(idle.pid)]
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as top:
        try:
            os.close(drawn_on)
            shown = b""
            while b"Verdict" not in shown:
                shown += os.read(screen, 4096)
            (probe,) = psutil.Process(top.pid).children()
            os.close(screen)
            assert top.wait(timeout=20) == 0
            assert has_ended(probe.pid)
        finally:
            top.kill()
            os.close(keyboard)
            os.close(typed_on)


def test_a_password_is_asked_for_first_and_a_dead_probe_is_reported(terminal, idle):
    sudo = terminal.folder / "sudo"
    sudo.write_text(
        "#!/bin/sh\nprintf Password: >/dev/tty; read word </dev/tty\n"
        '[ "$word" = secret ] && exec "$@"\n'
    )
    sudo.chmod(0o755)
    like_sudo = """
import os
from loopprof.collectors.tracers import libbpf
os.environ["PATH"] = os.getcwd() + os.pathsep + os.environ["PATH"]
libbpf.privileged = lambda command: ["sudo", *command]"""
    run_changed(terminal, like_sudo, "top", "-p", idle.pid, "--tracer", "libbpf")
    terminal.wait_for("Password:", "$ ")
    terminal.press("secret", "Enter")
    terminal.wait_for(TITLE)
    terminal.process().children()[0].kill()
    terminal.wait_for(TITLE, "Tracing has stopped")
    terminal.press("q")
    assert "loopprof: loopprof-probe was ended" in terminal.wait_until_restored(status=1)


def test_a_failure_to_attach_leaves_the_screen_alone(terminal, idle):
    refused = """
import sys
from loopprof.collectors.tracers import libbpf
libbpf.privileged = lambda command: ["sh", "-c", "echo no BPF here >&2; exit 1"]
sys.modules["textual"] = None"""
    run_changed(terminal, refused, "top", "-p", idle.pid, "--tracer", "libbpf")
    assert "loopprof-probe failed: no BPF here" in terminal.wait_until_restored(status=1)
