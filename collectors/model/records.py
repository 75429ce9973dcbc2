"""The lines of a profile file. docs/format.md describes them."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from loopprof.collectors.model.histogram import bucket_of

FORMAT_VERSION = 1

# The bounds keep a damaged number from overflowing a float, a date or an export.
_MOST = 1 << 62
Count = Annotated[int, Meta(ge=0, le=_MOST)]
# Runs: each is a bucket, and then the counts of that one and of those that follow it.
Buckets = list[Annotated[tuple[Count, ...], Meta(min_length=2)]]
_YEARS = range(1970, 9000)


class Host(Struct, kw_only=True):
    name: str
    os: str
    kernel: str
    arch: str
    cpu: str | None = None
    cpus: Count | None = None
    virtualization: str | None = None


class Process(Struct):
    pid: Count
    name: str


class Target(Struct, kw_only=True):
    processes: list[Process]
    children: bool = True
    # True when the target was started under the tracer, which then saw its first call.
    launched: bool = False
    # Its path below the cgroup2 mount. `processes` then has only those there at the start.
    cgroup: str | None = None


class Header(Struct, tag="header", kw_only=True):
    format: int
    tracer: str
    probe_build: str | None = None
    # docs/format.md lists them.
    measures: list[str]
    # None when every call is traced.
    traced_calls: list[str] | None = None
    roles: dict[str, str]
    byte_calls: list[str] = []
    histogram_bits: Annotated[int, Meta(ge=0, le=7)]
    started_at: Annotated[datetime, Meta(tz=True)] | None
    start_ns: Count
    host: Host
    target: Target
    # Under --budget, the share of the target's CPU that tracing was held to.
    budget: Annotated[float, Meta(gt=0, le=1)] | None = None
    # The capabilities that the probe would have needed to see all listeners and stacks.
    lacked: str | None = None

    def __post_init__(self) -> None:
        if self.started_at and self.started_at.year not in _YEARS:
            raise ValueError(f"it starts in the year {self.started_at.year}")


class CallDelta(Struct, array_like=True, gc=False):
    """What one thread did in one call during one interval."""

    calls: Count
    timed: Count
    wall_ns: Count
    cpu_ns: Count
    max_ns: Count
    bytes: Count
    errors: dict[str, Count] = {}


class Inside(Struct, omit_defaults=True, gc=False):
    """The call that a thread is in at the end of an interval."""

    call: str
    for_ns: Count
    # The call began before the recording, so `for_ns` is a lower bound.
    before_start: bool = False


class LoopDelta(Struct, omit_defaults=True, gc=False):
    """One thread's part in an event loop during one interval."""

    mechanism: str
    fd: Count | None = None
    # The inode of the socket that it last accepted on.
    listener: Count | None = None
    counts: dict[str, Count] = {}
    busy_max_ns: Count = 0
    busy: Buckets = []


class Frame(Struct, array_like=True, frozen=True):
    module: str
    build_id: str
    offset: Count


class StallRecord(Struct, kw_only=True):
    pid: Count
    tid: Count
    start_ns: Count
    duration_ns: Count
    ongoing: bool
    off_cpu_ns: Count
    run_delay_ns: Count
    transfers: Count
    call: str | None = None
    call_ns: Count | None = None
    object: str | None = None
    stack: list[Frame] = []
    stack_cut: bool = False


class ListenerDelta(Struct, kw_only=True):
    inode: Count
    address: str
    pids: list[Count]
    backlog: Count
    queue_max: Count
    drops: dict[str, Count] = {}
    accept_waits: Buckets = []


class ThreadDelta(Struct, kw_only=True, omit_defaults=True, gc=False):
    # Both are None in the row that stands for threads not told apart.
    pid: Count | None = None
    tid: Count | None = None
    born_ns: Count = 0
    name: str = ""
    cpu_ns: Count = 0
    switches: Count = 0
    calls: dict[str, CallDelta] = {}
    inside: Inside | None = None
    loop: LoopDelta | None = None
    signal_overflows: Count = 0


class Unobserved(Struct, omit_defaults=True):
    """What is known of the part of an interval in which the tracer was detached."""

    cpu_ns: Count = 0
    # At the edges of a window, the tracer is attached but not yet, or no longer, recording.
    attached_ns: Count = 0


class Interval(Struct, tag="interval", kw_only=True, omit_defaults=True):
    start_ns: Count
    end_ns: Count
    covered_ns: Count
    unobserved: Unobserved | None = None
    threads: list[ThreadDelta] = []
    # By the call's name.
    histograms: dict[str, Buckets] = {}
    stalls: list[StallRecord] = []
    # None where they could not be watched.
    listeners: list[ListenerDelta] | None = None
    lost: dict[str, Count] = {}

    @property
    def charged_ns(self) -> int:
        """All that the kernel charged, in a budget's gap too."""
        gap_ns = self.unobserved.cpu_ns if self.unobserved else 0
        return gap_ns + sum(thread.cpu_ns for thread in self.threads)

    def is_possible(self, histogram_bits: int) -> bool:
        """Whether its times run forwards, and its buckets are those of real durations."""
        histograms = [
            *self.histograms.values(),
            *(thread.loop.busy for thread in self.threads if thread.loop),
            *(listener.accept_waits for listener in self.listeners or ()),
        ]
        last_bucket = bucket_of(_MOST, histogram_bits)
        return self.covered_ns <= self.end_ns - self.start_ns and all(
            run[0] + len(run) - 2 <= last_bucket for runs in histograms for run in runs
        )


class Functions(Struct, tag="functions"):
    """The names of frames in the stalls, as found on the host that was recorded."""

    names: list[tuple[Frame, str]]


class Footer(Struct, tag="footer"):
    # One of duration, stopped, target-exited.
    reason: str


Record = Header | Interval | Footer
