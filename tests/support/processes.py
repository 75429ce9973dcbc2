"""What the kernel says of the processes that a test started."""

import time
from pathlib import Path

import psutil

from support.cli import wait_for


def state_of(task):
    """The letter in the `stat` file of a folder in /proc, or X if it has gone."""
    try:
        return (task / "stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def has_ended(pid):
    return state_of(Path(f"/proc/{pid}")) in "XZ"


def children_of(pid):
    return [child.pid for child in psutil.Process(pid).children()]


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def charged_ns(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def wait_until_idle(*pids):
    """Until every thread sleeps. One look could miss work that passes from thread to thread."""

    def all_sleep():
        time.sleep(0.01)
        tasks = [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
        return set(map(state_of, tasks)) == {"S"}

    wait_for(lambda: all(all_sleep() for _ in range(3)))
