"""Tells a process that has ended from one that only looks so."""

from contextlib import suppress

import psutil


def is_zombie(process: psutil.Process) -> bool:
    """A leader that has exited has a zombie's status while its other threads go on."""
    return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1


def live_thread(pid: int) -> int:
    """Once a leader has exited, /proc shows its files, network and program only under another."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return next((thread.id for thread in process.threads() if thread.id != pid), pid)
    return pid
