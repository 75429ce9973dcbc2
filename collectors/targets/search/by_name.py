"""Finds a server by the name of its program."""

import difflib
import os
from contextlib import suppress
from datetime import datetime
from pathlib import PurePath

import psutil

from loopprof.collectors.errors import NoMatch
from loopprof.collectors.targets.pids import is_kernel_thread
from loopprof.collectors.targets.search.candidates import only_server, servers_among
from loopprof.collectors.targets.zombies import is_zombie, live_thread

_OUR_PROGRAMS = ("loopprof", "loopprof-probe")
_WRAPPERS = ("sudo", "doas")
# Linux keeps this much of a name, and ps prints no more.
_KERNEL_NAME_LENGTH = 15


def _is_ours(process: psutil.Process) -> bool:
    if process.pid == os.getpid() or process.name() in _OUR_PROGRAMS:
        return True
    return process.name() in _WRAPPERS and any(map(_is_ours, process.children()))


def _names_of(process: psutil.Process) -> set[str]:
    """A server may rename itself, so its program's file counts too."""
    names = {process.name()}
    with suppress(psutil.Error):
        names.add(PurePath(psutil.Process(live_thread(process.pid)).exe()).name)
    return names - {""}


def _can_be_traced(process: psutil.Process) -> bool:
    return not (is_zombie(process) or is_kernel_thread(process.pid) or _is_ours(process))


def running_names() -> list[str]:
    names = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _can_be_traced(process):
                names.add(process.name())
    return sorted(names)


def find_by_name(name: str) -> tuple[int, ...]:
    started = {}
    other_names: set[str] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            names = _names_of(process)
            if not any(name in (each, each[:_KERNEL_NAME_LENGTH]) for each in names):
                other_names |= names
            elif _can_be_traced(process):
                started[pid] = f"started {datetime.fromtimestamp(process.create_time()):%b %d %T}"
    if not started:
        alike = sorted(other for other in other_names if name.lower() in other.lower())[:3]
        alike = alike or difflib.get_close_matches(name, other_names, cutoff=0.8)
        fix = f"Did you mean {' or '.join(alike)}?" if alike else "`ps -e` lists the names."
        raise NoMatch(f"no running server is named {name}. {fix}")
    return only_server(f"--name {name}", servers_among(dict.fromkeys(started, ())), started)
