"""Tells a process that has ended from one that only looks so."""

import psutil


def is_zombie(process: psutil.Process) -> bool:
    """A leader that has exited has a zombie's status while its other threads go on."""
    return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
