"""Finds, in Linux's /proc, the calls that threads were already asleep in when a script attached."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from loopprof.collectors.tracers.syscalls import COMPAT_CALLS

_ELF_32_BIT = b"\x7fELF\x01"


def _sleeps(task: Path) -> int:
    return int(
        re.findall(rb"\nvoluntary_ctxt_switches:\s+(\d+)", (task / "status").read_bytes())[0]
    )


def _call_number(task: Path) -> int | None:
    """None for a thread that is running, or that is not in a call."""
    number = (task / "syscall").read_text().split()[0]
    return int(number) if number.isdecimal() else None


@dataclass
class HungThread:
    pid: int
    tid: int
    name: str
    call: int
    sleeps: int | None

    def is_still_asleep(self) -> bool:
        task = Path(f"/proc/{self.pid}/task/{self.tid}")
        try:
            if self.sleeps is not None and (
                _call_number(task) is None or _sleeps(task) != self.sleeps
            ):
                self.sleeps = None
        except OSError:
            self.sleeps = None
        return self.sleeps is not None


def _hung_thread(pid: int, task: Path) -> HungThread | None:
    sleeps, call = _sleeps(task), _call_number(task)
    if call is None:
        return None
    with (task / "exe").open("rb") as program:
        call += COMPAT_CALLS if program.read(len(_ELF_32_BIT)) == _ELF_32_BIT else 0
    name = (task / "comm").read_bytes().decode(errors="replace").removesuffix("\n")
    # io_uring's workers carry a copy of their parent's registers.
    return None if name.startswith("iou-") else HungThread(pid, int(task.name), name, call, sleeps)


def find_hung_threads(pids: Iterable[int]) -> Iterator[HungThread]:
    """Leaves out the threads that end meanwhile, and those that we may not look into."""
    for pid in pids:
        try:
            tasks = list(Path(f"/proc/{pid}/task").iterdir())
        except OSError:
            continue
        for task in tasks:
            try:
                if thread := _hung_thread(pid, task):
                    yield thread
            except OSError:
                continue
