"""Gives each run a network that the runs before it have left no mark on."""

import ctypes
import fcntl
import ipaddress
import os
import socket
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from loopprof.collectors.errors import LoopprofError, UsageError
from loopprof.lab.experiment import machine
from loopprof.lab.experiment.config import Config

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
_TCP_TIME_WAIT = "06"
# Linux holds TIME_WAIT for 60 s, on a coarse timer.
_TIME_WAIT_PATIENCE_S = 70
# A thread, not the process, is in a namespace.
_NET = Path("/proc/thread-self/net")


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def authority(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def free_port(address: str, port: int = 0) -> int:
    """Any free port, or the given one if nothing listens there."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(port))
        try:
            probe.bind((address, port))
        except OSError as error:
            raise UsageError(
                f"cannot listen on {authority(address, port)}: {error.strerror}. "
                "Set bind to an address of this machine, and port to one that is free."
            ) from error
        return int(probe.getsockname()[1])


def _call_libc(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _private_network() -> Iterator[None]:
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
def _can_isolate() -> bool:
    try:
        with _private_network():
            return True
    except OSError:
        return False


def is_private(config: Config) -> bool:
    """A user's own server or prefix may need the host's network."""
    self_contained = is_loopback(config.bind) and not config.command and not config.client_prefix
    return self_contained and sys.platform == "linux" and _can_isolate()


def in_time_wait(port: int) -> bool:
    suffix = f":{port:04X}"
    for table in _NET.glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, local, remote, state = line.split(maxsplit=4)[:4]
            if state == _TCP_TIME_WAIT and (local.endswith(suffix) or remote.endswith(suffix)):
                return True
    return False


def _clean_port(config: Config) -> int:
    deadline_s = time.monotonic() + _TIME_WAIT_PATIENCE_S
    while in_time_wait(port := free_port(config.bind, config.port or 0)):
        if time.monotonic() > deadline_s:
            raise LoopprofError(f"port {port} stays in TIME_WAIT. Set port to one not in use.")
        time.sleep(1 if config.port else 0)
    return port


@contextmanager
def clean_network(config: Config) -> Iterator[int]:
    """Yields a port for the server, which no socket in TIME_WAIT refers to."""
    if is_private(config):
        with _private_network():
            yield free_port(config.bind, config.port or 0)
    else:
        yield _clean_port(config)


def listen_drops() -> int | None:
    """The running total of handshakes that this network's listeners dropped. Only Linux says."""
    if not _NET.exists():
        return None
    lines = (_NET / "netstat").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("TcpExt:"))
    return int(values[names.index("ListenDrops")])
