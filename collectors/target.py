"""Checks the processes that the user named, before any privilege is asked for."""

import os
from contextlib import suppress
from pathlib import Path

from loopprof.collectors.errors import LoopprofError, UsageError

_PF_KTHREAD = 0x200000


def parse_pids(text: str) -> list[int]:
    """Takes commas or blanks between them, so that the output of pgrep or pidof will do."""
    words = text.replace(",", " ").split()
    if not words or not all(word.isdecimal() for word in words):
        raise UsageError(f"-p takes process ids, as in -p 1234,1235, not {text!r}.")
    return [int(word) for word in words]


def check_pid(pid: int) -> None:
    if not 0 < pid < 2**31:
        raise UsageError(f"{pid} is not a process id. Find the server's with `pgrep -o NAME`.")
    try:
        with suppress(PermissionError):
            os.kill(pid, 0)
    except ProcessLookupError:
        raise LoopprofError(
            f"no process has pid {pid}. Find the server's with `pgrep -o NAME`."
        ) from None
    # Only Linux has these files, and it may hide them from other users.
    with suppress(OSError):
        after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        if int(after_name[6]) & _PF_KTHREAD:
            raise LoopprofError(
                f"{pid} is a kernel thread, which makes no system calls. Give a user process."
            )
        owner = int(Path(f"/proc/{pid}/status").read_bytes().split(b"\nTgid:")[1].split()[0])
        if owner != pid:
            raise LoopprofError(f"{pid} is a thread of process {owner}. Give that pid.")
