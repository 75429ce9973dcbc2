"""Starts a command so that a tracer can attach before its first call."""

import os
import shutil
import signal
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from typing import NoReturn

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.targets.keeper import Keeper

OUTPUT_FDS = frozenset((1, 2))
_GRACE_S = 0.5
_TERMINATE_TIMEOUT_S = 5
_CANNOT_EXECUTE = 126


def _divert(taken_fds: Collection[int]) -> None:
    for fd in taken_fds:
        free_fds = OUTPUT_FDS.difference(taken_fds)
        os.dup2(min(free_fds) if free_fds else os.open(os.devnull, os.O_WRONLY), fd)


def _park_then_exec(gate_fd: int, program: str, command: Sequence[str]) -> None:
    # Python ignores these two, and a command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if os.read(gate_fd, 1):
        os.execv(program, list(command))


class ParkedCommand:
    """A process that waits in a read, and whose next call will be the command's execve.

    `taken_fds` are those of standard output and error that the profile goes to. What the command
    prints there goes to the other, or nowhere if both are taken.
    """

    def __init__(self, command: Sequence[str], taken_fds: Collection[int] = ()) -> None:
        program = shutil.which(command[0])
        if not program:
            raise LoopprofError(
                f"{command[0]} is not a program that you can run. Check its name, PATH and mode."
            )
        self.name = os.path.basename(program)  # noqa: PTH119
        # Names by pid, known after `finish`.
        self.left_running: dict[int, str] = {}
        gate_fd, release_fd = os.pipe()
        self._gate = os.fdopen(release_fd, "wb", buffering=0)

        def run() -> NoReturn:
            try:
                os.close(release_fd)
                _divert(taken_fds)
                _park_then_exec(gate_fd, program, command)
            except OSError as error:
                os.write(2, os.fsencode(f"loopprof: cannot run {program}: {error.strerror}\n"))
            finally:
                os._exit(_CANNOT_EXECUTE)

        try:
            self._keeper = Keeper(run)
            pid = self._keeper.receive(None)
        except (OSError, EOFError) as error:
            self._gate.close()
            raise LoopprofError(
                f"cannot start a process for {self.name}. Check `ulimit -u` and the free memory."
            ) from error
        finally:
            os.close(gate_fd)
        assert pid
        self.pid = pid

    def release(self) -> None:
        with suppress(BrokenPipeError):  # it was killed, as its status will say
            self._gate.write(b"!")

    def finish(self) -> int:
        """Ends the command if it still runs, and returns its status as a shell would give it."""
        self._gate.close()
        with closing(self._keeper):
            try:
                status = self._end()
            except EOFError:
                raise LoopprofError(
                    f"lost hold of {self.name} (pid {self.pid}), so its exit status is unknown. "
                    "If it still runs, end it yourself."
                ) from None
            self.left_running = self._keeper.survivors(_GRACE_S)
        return status if status >= 0 else 128 - status

    def _end(self) -> int:
        status = self._keeper.receive(_GRACE_S)
        if status is None:
            self._keeper.signal_command(signal.SIGTERM)
            status = self._keeper.receive(_TERMINATE_TIMEOUT_S)
            if status == -signal.SIGTERM:
                return 0  # the recording ended it, which is no failure of the command
        while status is None:
            self._keeper.signal_command(signal.SIGKILL)
            status = self._keeper.receive(None)
        return status
