"""The Profile: the intervals of one or more recordings, summed in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from loopprof.collectors.model.calibration import Calibration
from loopprof.collectors.model.histogram import BucketCounts, Histogram
from loopprof.collectors.model.loop_totals import (
    MAX_LISTENERS,
    ListenerTotals,
    LoopTotals,
    WorstStalls,
    add_named,
)
from loopprof.collectors.model.records import (
    CallDelta,
    Frame,
    Header,
    Inside,
    Interval,
    ListenerDelta,
    ThreadDelta,
)

if TYPE_CHECKING:
    from loopprof.collectors.model.windows import WindowSums

# A server that forks for each request makes threads without end.
MAX_THREADS = 10_000
OTHER_THREADS_NAME = "[other threads]"
# No system has this many calls, even with its 32-bit ones.
MAX_CALL_NAMES = 2_000
OTHER_CALLS_NAME = "[other calls]"

ThreadKey = tuple[int | None, int | None, int]
_OTHER_THREADS: ThreadKey = (None, None, 0)


@dataclass(slots=True)
class CallTotals:
    calls: int = 0
    timed: int = 0
    wall_ns: int = 0
    cpu_ns: int = 0
    max_ns: int = 0
    bytes: int = 0
    errors: dict[str, int] = field(default_factory=dict)

    def add(self, more: "CallDelta | CallTotals") -> None:
        self.calls += more.calls
        self.timed += more.timed
        self.wall_ns += more.wall_ns
        self.cpu_ns += more.cpu_ns
        self.bytes += more.bytes
        if more.max_ns > self.max_ns:
            self.max_ns = more.max_ns
        if more.errors:
            add_named(self.errors, more.errors)


@dataclass(slots=True)
class Thread:
    pid: int | None
    tid: int | None
    born_ns: int = 0
    name: str = OTHER_THREADS_NAME
    cpu_ns: int = 0
    switches: int = 0
    calls: defaultdict[str, CallTotals] = field(default_factory=lambda: defaultdict(CallTotals))
    loop: LoopTotals | None = None
    signal_overflows: int = 0
    # How many intervals have a row for it.
    intervals: int = 0

    def add(self, delta: ThreadDelta) -> None:
        """All but its calls, whose names the Source bounds."""
        if self.pid is not None:
            self.name = delta.name
        self.cpu_ns += delta.cpu_ns
        self.switches += delta.switches
        self.signal_overflows += delta.signal_overflows
        self.intervals += 1
        if delta.loop:
            self.loop = self.loop or LoopTotals()
            self.loop.add(delta.loop)


@dataclass
class Source:
    """The totals of one recording, or of the part of it that was asked for."""

    header: Header
    # As the user named it.
    file: str = ""
    # It was given more than once.
    repeated: bool = False
    # The end of the last interval read, inside the range asked for or not.
    read_until_ns: int = 0
    complete: bool = False
    target_exited: bool = False
    calibration: Calibration | None = None
    # Under a budget, what scales the totals below. They themselves are as observed.
    window_sums: "WindowSums | None" = None
    first_start_ns: int | None = None
    last_end_ns: int = 0
    duration_ns: int = 0
    covered_ns: int = 0
    threads: dict[ThreadKey, Thread] = field(default_factory=dict)
    # For each call, the count in each bucket.
    buckets: defaultdict[str, BucketCounts] = field(
        default_factory=lambda: defaultdict(BucketCounts)
    )
    lost: Counter[str] = field(default_factory=Counter)
    # The calls that threads were in when the last interval ended.
    unfinished: list[tuple[Thread, Inside]] = field(default_factory=list)
    intervals: int = 0
    stalls: WorstStalls = field(default_factory=WorstStalls)
    # The names of the frames in those stalls, as far as they are known.
    functions: dict[Frame, str] = field(default_factory=dict)
    # By inode. None if they could not be watched.
    listeners: dict[int, ListenerTotals] | None = None
    _call_names: set[str] = field(default_factory=set)

    def add(self, interval: Interval) -> None:
        if self.first_start_ns is None:
            self.first_start_ns = interval.start_ns
        self.last_end_ns = interval.end_ns
        self.duration_ns += interval.end_ns - interval.start_ns
        self.covered_ns += interval.covered_ns
        add_named(self.lost, interval.lost)
        self.unfinished = []
        for delta in interval.threads:
            thread = self._thread_for(delta)
            thread.add(delta)
            for name, call in delta.calls.items():
                thread.calls[name if name in self._call_names else self._admit(name)].add(call)
            if delta.inside:
                self.unfinished.append((thread, delta.inside))
        for name, runs in interval.histograms.items():
            self.buckets[self._admit(name)].add(runs)
        self.intervals += 1
        self.stalls.add(interval.stalls)
        if interval.listeners is not None:
            self._add_listeners(interval.listeners)

    def histogram(self, buckets: Mapping[int, int]) -> Histogram:
        return Histogram.of(buckets, self.header.histogram_bits)

    def ran_throughout(self, thread: Thread) -> bool:
        """Whether it was there before the first interval, and still ran after the last."""
        return (
            thread.born_ns < (self.first_start_ns or 0)
            and thread.intervals >= self.intervals
            and not self.header.target.launched
            and not self.target_exited
        )

    def clock_time(self, monotonic_ns: int) -> datetime | None:
        """Reckoned from the start, so a step of the wall clock changes nothing."""
        if self.header.started_at is None:
            return None
        elapsed = timedelta(microseconds=(monotonic_ns - self.header.start_ns) // 1000)
        return self.header.started_at + elapsed

    def _admit(self, call: str) -> str:
        """The name that the call is summed under."""
        if len(self._call_names) < MAX_CALL_NAMES:
            self._call_names.add(call)
        return call if call in self._call_names else OTHER_CALLS_NAME

    def _add_listeners(self, deltas: list[ListenerDelta]) -> None:
        listeners = self.listeners = self.listeners or {}
        for delta in deltas:
            if delta.inode not in listeners:
                listeners[delta.inode] = ListenerTotals(delta.address)
            listeners[delta.inode].add(delta)
        if len(listeners) <= MAX_LISTENERS:
            return
        # A server that opens a port for each client makes listeners without end.
        open_inodes = {delta.inode for delta in deltas}

        def worth(inode: int) -> tuple[bool, int, int]:
            return inode in open_inodes, listeners[inode].drops.total(), listeners[inode].accepted

        kept = sorted(listeners, key=worth, reverse=True)[: MAX_LISTENERS * 3 // 4]
        self.lost["listeners_not_kept"] += len(listeners) - len(kept)
        self.listeners = {inode: listeners[inode] for inode in kept}

    def _thread_for(self, delta: ThreadDelta) -> Thread:
        key = (delta.pid, delta.tid, delta.born_ns)
        if key not in self.threads and len(self.threads) >= MAX_THREADS:
            key = _OTHER_THREADS
        if key not in self.threads:
            self.threads[key] = Thread(*key)
        return self.threads[key]


@dataclass
class Profile:
    sources: list[Source] = field(default_factory=list)
    # What was wrong with the files, in words for the user.
    warnings: list[str] = field(default_factory=list)
    # How the reader knows a recording that it has already met.
    by_fingerprint: dict[int, Source] = field(default_factory=dict)

    def measures(self, measure: str) -> bool:
        """A sum over recordings means something only if each of them has the figure."""
        return all(measure in source.header.measures for source in self.sources)

    def threads(self) -> list[Thread]:
        return [thread for source in self.sources for thread in source.threads.values()]

    def role_of(self, call: str) -> str:
        for source in self.sources:
            if call in source.header.roles:
                return source.header.roles[call]
        return "other"
