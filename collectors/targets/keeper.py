"""The process between us and a launched command.

As the parent, it learns the exit status whatever our caller does with SIGCHLD, and signals the pid
only while that is still the command's. It adopts the command's orphans, so its descendants are
exactly the command's.
"""

import ctypes
import gc
import os
import select
import signal
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import psutil

from loopprof.collectors.targets.zombies import is_zombie

_NUMBER = struct.Struct("i")
_PR_SET_CHILD_SUBREAPER = 36
# Looked up here, since after a fork another thread may hold the loader's lock for good.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def _close_all_but(*kept_fds: int) -> None:
    start = 0
    for fd in [*sorted(kept_fds), os.sysconf("SC_OPEN_MAX")]:
        if start < fd:  # Python takes an empty range at 0 to mean every descriptor
            os.closerange(start, fd)
        start = fd + 1


def _keep(line: socket.socket, run: Callable[[], NoReturn]) -> None:
    """Sends the pid, then the status, and returns when no descendant is left or nobody listens."""
    gc.disable()  # the caller's garbage must not be finalised twice
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signal.signal(signal.SIGCHLD, lambda *_: None)
    command_pid = os.fork()
    if command_pid == 0:
        run()
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    _close_all_but(line.fileno(), woken.fileno(), waker.fileno())
    poller = select.poll()
    poller.register(line, select.POLLIN)
    poller.register(woken, select.POLLIN)
    line.sendall(_NUMBER.pack(command_pid))
    is_running = True
    while True:
        # With no child left, this raises.
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if is_running and ended[0] == command_pid:
                is_running = False
                line.sendall(_NUMBER.pack(os.waitstatus_to_exitcode(ended[1])))
        if line.fileno() not in dict(poller.poll()):
            woken.recv(4096)
        elif not (order := line.recv(1)):
            return
        elif is_running:
            os.kill(command_pid, order[0])


class Keeper:
    """Calls `run` in a grandchild."""

    def __init__(self, run: Callable[[], NoReturn]) -> None:
        self._line, theirs = socket.socketpair()
        # What the terminal sends is for us and for the command.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())

        def run_unmasked() -> NoReturn:
            signal.set_wakeup_fd(-1)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            run()

        try:
            self._pid = os.fork()
            if self._pid == 0:
                try:
                    self._line.close()
                    _keep(theirs, run_unmasked)
                finally:
                    os._exit(0)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def receive(self, timeout_s: float | None) -> int | None:
        """The command's pid, and next its status. None for not yet, and EOFError for never."""
        self._line.settimeout(timeout_s)
        try:
            return int(*_NUMBER.unpack(self._line.recv(_NUMBER.size)))
        except TimeoutError:
            return None
        except (struct.error, ConnectionError):
            raise EOFError from None

    def signal_command(self, number: int) -> None:
        with suppress(ConnectionError):
            self._line.send(bytes([number]), getattr(socket, "MSG_NOSIGNAL", 0))

    def survivors(self, grace_s: float) -> dict[int, str]:
        """Once the status has come: the names, by pid, of the descendants that outlast the wait."""
        names = {}
        with suppress(EOFError, psutil.Error):
            self.receive(grace_s)
            for process in psutil.Process(self._pid).children(recursive=True):
                with suppress(psutil.Error):
                    if not is_zombie(process):
                        names[process.pid] = process.name()
        return dict(sorted(names.items()))

    def close(self) -> None:
        # Closing alone would say nothing while another fork of ours has the socket.
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)
        self._line.close()
        with suppress(ChildProcessError):
            os.waitpid(self._pid, 0)
