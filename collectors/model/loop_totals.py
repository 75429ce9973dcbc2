"""Sums of what a recording says about loops, stalls and listeners, in bounded memory."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from loopprof.collectors.model.histogram import BucketCounts
from loopprof.collectors.model.records import ListenerDelta, LoopDelta, StallRecord

MAX_STALLS = 100
MAX_TIMELINE_POINTS = 240
MAX_LISTENERS = 256
# Of a call's errors, a loop's counts, or the causes of losses or drops. The rest share a name.
MAX_NAMED_COUNTS = 200
OTHER_NAMES = "other"
# A stall that was never seen to end may be only a thread on its way out, unless it is this long.
ABANDONED_STALL_NS = 1_000_000_000


def add_named(totals: dict[str, int], counts: Mapping[str, int]) -> None:
    for name, count in counts.items():
        if name in totals:
            totals[name] += count
        else:
            kept = name if len(totals) < MAX_NAMED_COUNTS else OTHER_NAMES
            totals[kept] = totals.get(kept, 0) + count


@dataclass
class LoopTotals:
    """One thread's part in a loop."""

    mechanism: str = ""
    fd: int | None = None
    listener: int | None = None
    counts: Counter[str] = field(default_factory=Counter)
    busy_max_ns: int = 0
    busy_buckets: BucketCounts = field(default_factory=BucketCounts)

    def add(self, delta: LoopDelta) -> None:
        self.mechanism, self.fd, self.listener = delta.mechanism, delta.fd, delta.listener
        add_named(self.counts, delta.counts)
        self.busy_max_ns = max(self.busy_max_ns, delta.busy_max_ns)
        self.busy_buckets.add(delta.busy)


@dataclass
class Peaks:
    """The greatest value in each step of time. Steps double as the series grows."""

    values: list[int] = field(default_factory=list)
    _step_intervals: int = 1
    _intervals: int = 0

    def add(self, value: int) -> None:
        if self._intervals == MAX_TIMELINE_POINTS * self._step_intervals:
            self.values = list(map(max, self.values[::2], self.values[1::2]))
            self._step_intervals *= 2
        if self._intervals % self._step_intervals == 0:
            self.values.append(value)
        self.values[-1] = max(self.values[-1], value)
        self._intervals += 1


@dataclass
class ListenerTotals:
    address: str
    backlog: int = 0
    pids: set[int] = field(default_factory=set)
    queue: Peaks = field(default_factory=Peaks)
    drops: Counter[str] = field(default_factory=Counter)
    wait_buckets: BucketCounts = field(default_factory=BucketCounts)

    def add(self, delta: ListenerDelta) -> None:
        self.backlog = delta.backlog
        self.pids = set(delta.pids) or self.pids
        self.queue.add(delta.queue_max)
        add_named(self.drops, delta.drops)
        self.wait_buckets.add(delta.accept_waits)

    @property
    def accepted(self) -> int:
        return sum(self.wait_buckets.values())


@dataclass
class WorstStalls:
    """A stall in progress is in each interval that it spans. The latest word on it stands."""

    _by_start: dict[tuple[int, int], StallRecord] = field(default_factory=dict)
    _latest: list[StallRecord] = field(default_factory=list)

    def add(self, stalls: list[StallRecord]) -> None:
        self._latest = stalls
        self._by_start.update({(stall.tid, stall.start_ns): stall for stall in stalls})
        if len(self._by_start) > 2 * MAX_STALLS:
            self._by_start = {(stall.tid, stall.start_ns): stall for stall in self.worst_first()}

    def worst_first(self) -> list[StallRecord]:
        stalls = filter(self._stands, self._by_start.values())
        return sorted(stalls, key=lambda stall: -stall.duration_ns)[:MAX_STALLS]

    def _stands(self, stall: StallRecord) -> bool:
        abandoned = stall.ongoing and stall not in self._latest
        return not abandoned or stall.duration_ns >= ABANDONED_STALL_NS
