"""Starts a command so that a tracer can attach before its first call."""

import os
import shutil
import signal
import time
from collections.abc import Sequence
from typing import NoReturn

from loopprof.collectors.errors import LoopprofError

_GRACE_S = 0.5
_TERMINATE_TIMEOUT_S = 5
_CANNOT_EXECUTE = 126


def _park_then_exec(gate_fd: int, program: str, command: Sequence[str]) -> NoReturn:
    try:
        # Python ignores these two, and a command would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        if os.read(gate_fd, 1):
            os.execv(program, list(command))
    except OSError as error:
        os.write(2, os.fsencode(f"loopprof: cannot run {program}: {error.strerror}\n"))
    finally:
        os._exit(_CANNOT_EXECUTE)


class ParkedCommand:
    """A child that waits in a read, and whose next call will be the command's execve."""

    def __init__(self, command: Sequence[str]) -> None:
        program = shutil.which(command[0])
        if not program:
            raise LoopprofError(
                f"{command[0]} is not a program that you can run. Check its name, PATH and mode."
            )
        self.name = os.path.basename(program)  # noqa: PTH119
        gate_fd, release_fd = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(release_fd)
            _park_then_exec(gate_fd, program, command)
        os.close(gate_fd)
        self._gate = os.fdopen(release_fd, "wb", buffering=0)

    def release(self) -> None:
        self._gate.write(b"!")

    def finish(self) -> int:
        """Ends the command if it still runs, and returns its status as a shell would give it."""
        self._gate.close()
        status = self._wait(_GRACE_S)
        if status is None:
            os.kill(self.pid, signal.SIGTERM)
            status = self._wait(_TERMINATE_TIMEOUT_S)
            if status == -signal.SIGTERM:
                return 0  # the recording ended it, which is no failure of the command
        if status is None:
            os.kill(self.pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return status if status >= 0 else 128 - status

    def _wait(self, timeout_s: float) -> int | None:
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s:
            pid, wait_status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                return os.waitstatus_to_exitcode(wait_status)
            time.sleep(0.01)
        return None
