"""Runs someone else's program so that neither it nor its children outlive this process."""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO

from loopprof.collectors.errors import LoopprofError

# Its input closes however we die. It then ends the process group that it was told of.
_GUARD = 'read -r group && { read -r _; kill -s KILL -- "-$group"; }'


class Guarded:
    def __init__(self, process: subprocess.Popen[bytes], output: IO[bytes]) -> None:
        self.process = process
        self._output = output

    def output(self) -> str:
        """Both streams. Read it once the program has ended."""
        self._output.seek(0)
        return self._output.read().decode(errors="replace")

    def last_words(self) -> str:
        return " ".join(self.output().strip().splitlines()[-2:])[-300:] or "it printed nothing"


def _tell_own_pid(fd: int) -> None:
    os.write(fd, b"%d\n" % os.getpid())


@contextmanager
def guarded(command: Sequence[str]) -> Iterator[Guarded]:
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            bufsize=0,
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as guard,
    ):
        assert guard.stdin
        # The child tells the guard itself, as we may be killed the moment that it exists.
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=partial(_tell_own_pid, guard.stdin.fileno()),
        )
        with process, guard.stdin:
            yield Guarded(process, output)


def output_of(command: Sequence[str], timeout_s: float) -> str:
    with guarded(command) as program:
        # A wait with a timeout polls, and would add up to 50 ms to the measured time.
        timer = threading.Timer(timeout_s, program.process.kill)
        timer.start()
        try:
            status = program.process.wait()
            if status == -signal.SIGKILL:
                raise LoopprofError(f"{command[0]} was killed, or ran past {timeout_s:.0f} s.")
        finally:
            timer.cancel()
        if status:
            raise LoopprofError(f"{command[0]} ended with status {status}: {program.last_words()}")
        return program.output()
