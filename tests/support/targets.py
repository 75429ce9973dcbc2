"""The small programs in tests/targets, whose right answers are known by construction."""

import os
import platform
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from support.cli import finish, recording

SOURCES = Path(__file__).parents[1] / "targets"


def compile_target(name, folder):
    """Builds NAME.c into a program, or into a BPF object if the name ends in .bpf."""
    if name.endswith(".bpf"):
        include = f"/usr/include/{platform.machine()}-linux-gnu"
        compiler, libraries = ["clang", "-target", "bpf", "-O2", "-g", "-c", "-I", include], []
    else:
        compiler = ["cc", "-O1", "-D_GNU_SOURCE", "-fno-omit-frame-pointer", "-pthread"]
        libraries = ["-Wl,--as-needed", "-lbpf"]
    program = folder / name
    if not program.exists():
        arguments = ["-Wall", "-Wextra", "-Werror", SOURCES / f"{name}.c", "-o", program]
        subprocess.run([*compiler, *arguments, *libraries], check=True)
    return program


class Target:
    """A process, in a group of its own, that has printed `ready` and waits for a byte."""

    def __init__(self, command):
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.pid = self.process.pid
        assert self.process.stdout.readline() == b"ready\n"

    def release(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()

    def run_to_exit(self):
        """Returns what it printed, once its descendants have ended too."""
        self.release()
        output = self.process.stdout.read()
        assert self.process.wait() == 0
        return output.decode()

    def record_to_exit(self, path, *arguments):
        """Lets it run under `loopprof record`, and returns what it printed."""
        with recording(path, "-p", self.pid, *arguments) as recorder:
            output = self.run_to_exit()
            finish(recorder)
        return output

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.communicate()


def pids_of(targets):
    """As -p takes them."""
    return ",".join(str(target.pid) for target in targets)
