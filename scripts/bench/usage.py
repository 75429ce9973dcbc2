"""What a tracer and the processes under it use."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bench.servers import charged_ns


@dataclass
class Usage:
    at_s: float = field(default_factory=time.monotonic)
    cpu_ns: int = 0
    # Not the files that it maps, which are the target's own or in the page cache.
    own_bytes: int = 0
    # Maps, programs and task storage, as far as this kernel reports them.
    kernel_bytes: int = 0

    def core_share_since(self, earlier: "Usage") -> float:
        return (self.cpu_ns - earlier.cpu_ns) / 1e9 / (self.at_s - earlier.at_s)


def sum_of(key: str, text: str) -> int:
    return sum(map(int, re.findall(rf"^{key}:\s+(\d+)", text, re.MULTILINE)))


def children_of(pid: int) -> list[int]:
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def usage_of(pid: int) -> Usage:
    # A map may be open twice.
    objects = set()
    for path in Path(f"/proc/{pid}").glob("fdinfo/*"):
        with suppress(FileNotFoundError):
            objects.add(path.read_text())
    usage, family = Usage(kernel_bytes=sum_of("memlock", "\n".join(objects))), [pid]
    for member in family:
        with suppress(FileNotFoundError, ProcessLookupError):
            family += children_of(member)
            usage.cpu_ns += charged_ns(member)
            usage.own_bytes += 1024 * sum_of("RssAnon", Path(f"/proc/{member}/status").read_text())
    return usage
