"""The small programs in tests/targets, whose right answers are known by construction."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from support.cli import finish, recording

SOURCES = Path(__file__).parents[1] / "targets"


def compile_target(name, folder):
    program = folder / name
    if not program.exists():
        flags = ["-O1", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-fno-omit-frame-pointer"]
        source = SOURCES / f"{name}.c"
        subprocess.run(["cc", *flags, "-pthread", source, "-o", program], check=True)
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

    def record_to_exit(self, path, *arguments):
        """Lets it run under `loopprof record`, and returns what it printed."""
        with recording(path, "-p", self.pid, *arguments) as recorder:
            self.release()
            output = self.process.stdout.read()
            assert self.process.wait() == 0
            finish(recorder)
        return output.decode()

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.communicate()
