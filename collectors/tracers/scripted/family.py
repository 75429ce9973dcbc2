"""The traced processes, watched from outside so that a script's recording ends with the last."""

from collections.abc import Iterable
from contextlib import suppress

import psutil

from loopprof.collectors.model.records import Process
from loopprof.collectors.targets.zombies import is_zombie


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A leader that has exited is a zombie while its other threads go on.
        return process.is_running() and not is_zombie(process)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


class Family:
    def __init__(self, pids: Iterable[int], children: bool) -> None:
        self._children = children
        self._members: dict[int, psutil.Process] = {}
        self.roots = [Process(pid, self._name(pid)) for pid in pids]
        self.find_descendants()

    def pids(self) -> list[int]:
        return list(self._members)

    def add(self, pid: int) -> None:
        with suppress(psutil.Error):
            self._members[pid] = psutil.Process(pid)

    def find_descendants(self) -> None:
        for root in self.roots if self._children else ():
            with suppress(psutil.Error, KeyError):
                descendants = self._members[root.pid].children(recursive=True)
                self._members |= {process.pid: process for process in descendants}

    def is_alive(self) -> bool:
        """Looks no further than the first live member, since it is asked often."""
        return any(self._check(pid) for pid in self.pids())

    def forget_dead(self) -> None:
        for pid in self.pids():
            self._check(pid)

    def _check(self, pid: int) -> bool:
        if not _is_alive(self._members[pid]):
            del self._members[pid]
        return pid in self._members

    def _name(self, pid: int) -> str:
        self.add(pid)
        try:
            # Bytes that are not UTF-8 arrive as surrogates, which JSON cannot hold.
            return self._members[pid].name().encode(errors="replace").decode()
        except (psutil.Error, KeyError):
            return ""
