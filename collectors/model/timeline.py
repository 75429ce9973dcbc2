"""How the recordings went over time, in a bounded number of steps.

A step is a run of whole intervals, so no figure is ever split. Steps double as a recording grows.
"""

import heapq
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from loopprof.collectors.model.histogram import bucket_bounds_ns, bucket_of, pairs_in
from loopprof.collectors.model.profile import OTHER_CALLS_NAME, Source, ThreadKey
from loopprof.collectors.model.records import Interval
from loopprof.collectors.model.windows import weighted_window

MAX_STEPS = 240
# Of all the recordings together, which a fleet has many of.
MAX_TOTAL_STEPS = 4800
MAX_ROWS = 64
LATENCY_BITS = 1


class LoopStep(NamedTuple):
    busy_ns: int
    wait_ns: int
    busy_max_ns: int

    def joined(self, other: "LoopStep") -> "LoopStep":
        longest_ns = max(self.busy_max_ns, other.busy_max_ns)
        return LoopStep(self.busy_ns + other.busy_ns, self.wait_ns + other.wait_ns, longest_ns)


class ListenerStep(NamedTuple):
    drops: int
    queue_max: int
    accepted: int

    def joined(self, other: "ListenerStep") -> "ListenerStep":
        deepest = max(self.queue_max, other.queue_max)
        return ListenerStep(self.drops + other.drops, deepest, self.accepted + other.accepted)


class _Row(Protocol):
    def joined(self, other: Self) -> Self: ...
    def __lt__(self, other: Self, /) -> bool: ...


Key = TypeVar("Key", bound=Hashable)
Row = TypeVar("Row", bound=_Row)


@dataclass(slots=True)
class Rows(Generic[Key, Row]):
    """The busiest loops or listeners of a step. A row is whole, or it is not there."""

    kept: dict[Key, Row] = field(default_factory=dict)
    trimmed: bool = False

    def add(self, later: "Rows[Key, Row]") -> None:
        if later.trimmed:
            self.kept = {key: row for key, row in self.kept.items() if key in later.kept}
        for key, row in later.kept.items():
            if key in self.kept:
                self.kept[key] = self.kept[key].joined(row)
            elif not self.trimmed:
                self.kept[key] = row
        self.trimmed |= later.trimmed

    def trim(self) -> None:
        if len(self.kept) > MAX_ROWS:
            self.kept = dict(heapq.nlargest(MAX_ROWS, self.kept.items(), key=lambda item: item[1]))
            self.trimmed = True


@dataclass(slots=True)
class Step:
    start_ns: int
    end_ns: int
    covered_ns: int
    # All that the kernel charged, in a budget's gaps too.
    charged_ns: int
    # Under a budget, the figures from here to `latencies` are those of the weighted windows.
    cpu_ns: int = 0
    switches: int = 0
    calls: Counter[str] = field(default_factory=Counter)
    call_cpu_ns: Counter[str] = field(default_factory=Counter)
    call_wall_ns: Counter[str] = field(default_factory=Counter)
    # Calls that returned, by whether they are waits and by the least duration of their bucket.
    latencies: Counter[tuple[bool, int]] = field(default_factory=Counter)
    loops: Rows[ThreadKey, LoopStep] = field(default_factory=Rows)
    # By inode.
    listeners: Rows[int, ListenerStep] = field(default_factory=Rows)
    intervals: int = 1

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    def add(self, later: "Step") -> None:
        self.end_ns = later.end_ns
        self.covered_ns += later.covered_ns
        self.charged_ns += later.charged_ns
        self.cpu_ns += later.cpu_ns
        self.switches += later.switches
        self.calls.update(later.calls)
        self.call_cpu_ns.update(later.call_cpu_ns)
        self.call_wall_ns.update(later.call_wall_ns)
        self.latencies.update(later.latencies)
        self.loops.add(later.loops)
        self.listeners.add(later.listeners)
        self.intervals += later.intervals

    def trim(self) -> None:
        self.loops.trim()
        self.listeners.trim()


@lru_cache(maxsize=4096)
def _coarse_low_ns(bucket: int, bits: int) -> int:
    low_ns = bucket_bounds_ns(bucket, bits)[0]
    return bucket_bounds_ns(bucket_of(low_ns, LATENCY_BITS), LATENCY_BITS)[0]


def _step_of(source: Source, interval: Interval) -> Step:
    header = source.header
    step = Step(interval.start_ns, interval.end_ns, interval.covered_ns, interval.charged_ns)

    weighted = weighted_window(source, interval) if header.budget else interval
    for thread in weighted.threads:
        step.cpu_ns += thread.cpu_ns
        step.switches += thread.switches
        key = thread.pid, thread.tid, thread.born_ns
        # The source bounds the threads and the names of calls, and the steps follow it.
        totals = source.threads.get(key) or source.threads[None, None, 0]
        for own_name, call in thread.calls.items():
            name = own_name if own_name in totals.calls else OTHER_CALLS_NAME
            step.calls[name] += call.calls
            step.call_cpu_ns[name] += call.cpu_ns
            step.call_wall_ns[name] += call.wall_ns
        if (loop := thread.loop) and totals.pid is not None:
            busy_ns, wait_ns = loop.counts.get("busy_ns", 0), loop.counts.get("wait_ns", 0)
            step.loops.kept[key] = LoopStep(busy_ns, wait_ns, loop.busy_max_ns)
    for name, runs in weighted.histograms.items():
        is_wait = header.roles.get(name) == "wait"
        for bucket, count in pairs_in(runs):
            step.latencies[is_wait, _coarse_low_ns(bucket, header.histogram_bits)] += count
    for each in interval.listeners or ():
        accepted = sum(count for _, count in pairs_in(each.accept_waits))
        drops = sum(each.drops.values())
        step.listeners.kept[each.inode] = ListenerStep(drops, each.queue_max, accepted)
    return step


@dataclass
class Track:
    """The steps of one recording. They are in order and never overlap."""

    steps: list[Step] = field(default_factory=list)
    _step_intervals: int = 1

    def add(self, source: Source, interval: Interval) -> None:
        last = self.steps[-1] if self.steps else None
        step = _step_of(source, interval)
        if last is None:
            self.steps.append(step)
        elif last.intervals < self._step_intervals or _is_sliver(step, last):
            last.add(step)
        else:
            last.trim()
            self.steps.append(step)

    def halve(self) -> None:
        for first, second in zip(self.steps[::2], self.steps[1::2], strict=False):
            first.add(second)
            first.trim()
        self.steps = self.steps[::2]
        self._step_intervals *= 2


def _is_sliver(step: Step, last: Step) -> bool:
    """A recording ends with one. The charge lags by a tick, so its rates alone would be wild."""
    return step.duration_ns * 10 <= last.duration_ns / last.intervals or not last.duration_ns


class Timeline:
    """Give its `add` to the reader, as `on_interval`."""

    def __init__(self) -> None:
        # With its source, so that the id stays that source's own.
        self._tracks: dict[int, tuple[Source, Track]] = {}

    def add(self, source: Source, interval: Interval) -> None:
        if id(source) not in self._tracks:
            self._tracks[id(source)] = source, Track()
            for _, track in self._tracks.values():
                self._bound(track)
        track = self._tracks[id(source)][1]
        track.add(source, interval)
        self._bound(track)

    def steps_of(self, source: Source) -> list[Step]:
        _, track = self._tracks.get(id(source), (source, Track()))
        return [step for step in track.steps if step.duration_ns]

    def _bound(self, track: Track) -> None:
        if len(track.steps) > min(MAX_STEPS, max(MAX_TOTAL_STEPS // len(self._tracks), 2)):
            track.halve()
