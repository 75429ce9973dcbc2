"""Moves this thread, and what it starts, into a network namespace of its own. Linux only."""

import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from loopprof.lab.experiment import machine

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def _call_libc(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def private_network() -> Iterator[None]:
    """A namespace with the host's TCP settings. It ends, TIME_WAIT and all, with its last user."""
    settings = machine.tcp_settings()
    with Path("/proc/thread-self/ns/net").open("rb") as home:
        # Fails now, while still at home, if there would be no way back.
        _call_libc("setns", home.fileno(), _CLONE_NEWNET)
        _call_libc("unshare", _CLONE_NEWNET)
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            for name, value in settings.items():
                if machine.setting(name) != value:
                    machine.setting_path(name).write_text(value)
            yield
        finally:
            _call_libc("setns", home.fileno(), _CLONE_NEWNET)


@cache
def can_isolate() -> bool:
    try:
        with private_network():
            return True
    except OSError:
        return False
