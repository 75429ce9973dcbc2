"""Describes the machine and its TCP settings."""

import os
import platform
import re
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from loopprof.collectors.tracers.host import this_host
from loopprof.runs.results import Machine

_LINUX_SETTINGS = (
    "net.core.somaxconn",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.tcp_abort_on_overflow",
    "net.ipv4.tcp_congestion_control",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_max_syn_backlog",
    "net.ipv4.tcp_max_tw_buckets",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_timestamps",
    "net.ipv4.tcp_tw_reuse",
    "net.ipv4.tcp_wmem",
)
_BSD_SETTINGS = (
    "kern.ipc.somaxconn",
    "kern.ipc.maxsockbuf",
    "net.inet.ip.portrange.first",
    "net.inet.ip.portrange.last",
    "net.inet.tcp.msl",
    "net.inet.tcp.recvspace",
    "net.inet.tcp.sendspace",
)


def setting_path(name: str) -> Path:
    return Path("/proc/sys", *name.split("."))


def setting(name: str) -> str | None:
    with suppress(OSError, subprocess.CalledProcessError):
        if sys.platform == "linux":
            return " ".join(setting_path(name).read_text().split())
        command = ["sysctl", "-n", name]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return None


def tcp_settings() -> dict[str, str]:
    names = _LINUX_SETTINGS if sys.platform == "linux" else _BSD_SETTINGS
    return {name: value for name in names if (value := setting(name))}


def local_port_count() -> int | None:
    if ports := setting("net.ipv4.ip_local_port_range"):
        first, last = map(int, ports.split())
        return last - first + 1
    return None


def backlog_limit() -> int | None:
    limit = setting("net.core.somaxconn" if sys.platform == "linux" else "kern.ipc.somaxconn")
    return int(limit) if limit else None


def _is_virtual() -> bool | None:
    """Only Linux on x86 says."""
    cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    flags = re.search(r"^flags\s*: (.*)", cpuinfo, re.MULTILINE)
    return "hypervisor" in flags[1] if flags else None


def this_machine() -> Machine:
    host = this_host()
    return Machine(
        name=host.name,
        os=platform.system(),
        kernel=host.kernel,
        arch=host.arch,
        cpu=host.cpu or setting("hw.model"),
        cpus=host.cpus,
        virtual=_is_virtual(),
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        open_files=resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        tcp=tcp_settings(),
    )
