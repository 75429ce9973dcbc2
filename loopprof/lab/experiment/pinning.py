"""Keeps the server and the client on different CPUs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


def allowed_cpus() -> list[int]:
    """Empty on a system that cannot pin."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def split_cpus(server_cpus: Sequence[int] | None) -> tuple[list[int], list[int]]:
    """The server's, and those for everything else. They overlap only if none is left."""
    allowed = allowed_cpus()
    # The last, since the first tends to take the most interrupts.
    server = list(server_cpus or allowed[-1:])
    return server, [cpu for cpu in allowed if cpu not in server] or allowed


@contextmanager
def on_cpus(cpus: list[int]) -> Iterator[None]:
    """Pins this thread for the block. What it starts meanwhile stays pinned."""
    if not cpus:
        yield
        return
    before = allowed_cpus()
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
