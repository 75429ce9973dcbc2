"""What the tracer's own processes use. They are this process's only descendants."""

import os
from contextlib import suppress

import psutil


def probe_usage() -> tuple[float, int]:
    """The CPU seconds of all that have run, and the resident bytes of those that still do.

    Parents are read before their children, so one that ends meanwhile may be missed this time,
    but is never counted twice.
    """
    ended = os.times()
    cpu_s, resident_bytes = ended.children_user + ended.children_system, 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            times = process.cpu_times()
            cpu_s += times.user + times.system + times.children_user + times.children_system
            resident_bytes += process.memory_info().rss
    return cpu_s, resident_bytes
