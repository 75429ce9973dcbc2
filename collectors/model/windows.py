"""Sums the windows of a recording made under a budget, each weighted by the time it stands for.

The budget spaces windows more widely when they cost more, so their plain sum is not a fair sample.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from loopprof.collectors.budget.switching import WINDOW_STEP_NS
from loopprof.collectors.model.calibration import (
    Calibration,
    Figure,
    assumed_overhead_ns,
    call_rate,
)
from loopprof.collectors.model.histogram import pairs_in
from loopprof.collectors.model.profile import CallTotals, Source
from loopprof.collectors.model.records import CallDelta, Header, Interval, ThreadDelta, Unobserved

# Whatever a calibration or an assumption implies, tracing takes no more of the CPU than this.
MOST_TRACER_SHARE = 0.6


@dataclass(slots=True)
class Scatter:
    """Sums over the windows of one weighted figure, enough to give its scatter against CPU."""

    total: float = 0
    squares: float = 0
    times_cpu: float = 0

    def add(self, figure: float, cpu_ns: float) -> None:
        self.total += figure
        self.squares += figure * figure
        self.times_cpu += figure * cpu_ns


@dataclass
class WindowSums:
    weighted: Source
    windows: int = 0
    longest_window_ns: int = 0
    # Charged in the windows and the gaps together.
    total_cpu_ns: int = 0
    # Attached, at the edges of the windows, but not recording.
    edges_ns: int = 0
    cpu: Scatter = field(default_factory=Scatter)
    # By the call's name.
    calls: defaultdict[str, Scatter] = field(default_factory=lambda: defaultdict(Scatter))
    call_cpu: defaultdict[str, Scatter] = field(default_factory=lambda: defaultdict(Scatter))


def scaled_call(call: CallDelta | CallTotals, factor: float) -> CallDelta:
    return CallDelta(
        calls=round(call.calls * factor),
        timed=round(call.timed * factor),
        wall_ns=round(call.wall_ns * factor),
        cpu_ns=round(call.cpu_ns * factor),
        max_ns=call.max_ns,
        bytes=round(call.bytes * factor),
        errors={name: round(count * factor) for name, count in call.errors.items()},
    )


def _weighted_thread(thread: ThreadDelta, weight: float) -> ThreadDelta:
    return replace(
        thread,
        cpu_ns=round(thread.cpu_ns * weight),
        switches=round(thread.switches * weight),
        calls={name: scaled_call(call, weight) for name, call in thread.calls.items()},
    )


def window_overhead_ns(window: Interval, header: Header, calibration: Calibration | None) -> Figure:
    calls = [sum(call.calls for call in thread.calls.values()) for thread in window.threads]
    switches = sum(thread.switches for thread in window.threads)
    if not calibration or calibration.misfit(header):
        return assumed_overhead_ns(sum(calls), switches)
    costs = calibration.costs_at(call_rate(calls, window.covered_ns, header.host))
    return costs.overhead_ns(sum(calls), switches)


def _weight(source: Source, window: Interval) -> float:
    """By time, but for a server that the tracer slowed down, up to as much more as that takes."""
    # A window that the end of the recording cut short must not stand for a whole gap.
    by_time = max((window.end_ns - window.start_ns) / max(window.covered_ns, WINDOW_STEP_NS), 1)
    cpu_ns = sum(thread.cpu_ns for thread in window.threads)
    if not cpu_ns or not window.unobserved:
        return by_time
    overhead_ns = window_overhead_ns(window, source.header, source.calibration)
    own_share = 1 - min(overhead_ns.value / cpu_ns, MOST_TRACER_SHARE)
    by_cpu = 1 + window.unobserved.cpu_ns / (cpu_ns * own_share)
    return min(max(by_cpu, by_time), by_time / own_share)


def _weighted(interval: Interval, weight: float) -> Interval:
    return Interval(
        start_ns=interval.start_ns,
        end_ns=interval.end_ns,
        covered_ns=round(interval.covered_ns * weight),
        threads=[_weighted_thread(thread, weight) for thread in interval.threads],
        histograms={
            name: [(bucket, round(count * weight)) for bucket, count in pairs_in(runs)]
            for name, runs in interval.histograms.items()
        },
    )


def weighted_window(source: Source, interval: Interval) -> Interval:
    """The window's calls, CPU and histograms, standing for the whole interval."""
    return _weighted(interval, _weight(source, interval))


def add_window(source: Source, interval: Interval) -> None:
    sums = source.window_sums = source.window_sums or WindowSums(Source(source.header))
    weighted = weighted_window(source, interval)
    sums.weighted.add(weighted)
    gap = interval.unobserved or Unobserved()
    sums.edges_ns += gap.attached_ns
    cpu_ns = sum(thread.cpu_ns for thread in weighted.threads)
    sums.total_cpu_ns += gap.cpu_ns + sum(thread.cpu_ns for thread in interval.threads)
    if not interval.covered_ns:
        return

    sums.windows += 1
    sums.longest_window_ns = max(sums.longest_window_ns, interval.covered_ns)
    sums.cpu.add(cpu_ns, cpu_ns)
    totals: defaultdict[str, CallTotals] = defaultdict(CallTotals)
    for thread in weighted.threads:
        for name, call in thread.calls.items():
            totals[name].add(call)
    for name, total in totals.items():
        sums.calls[name].add(total.calls, cpu_ns)
        sums.call_cpu[name].add(total.cpu_ns, cpu_ns)
