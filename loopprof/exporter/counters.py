"""Adds one interval to the counters and histograms.

An interval is corrected and scaled on its own, once. A report revises its whole estimate as it
learns more, which a counter must never do.
"""

import re

from loopprof.collectors.model.listeners import Listeners
from loopprof.collectors.model.profile import Profile, Source
from loopprof.collectors.model.records import Interval, Unobserved
from loopprof.collectors.model.sums import Weight
from loopprof.collectors.model.windows import window_overhead_ns
from loopprof.exporter import catalog
from loopprof.exporter.ledger import Labels, Ledger
from loopprof.reports.analysis.correction import Corrector
from loopprof.reports.analysis.flat import best_cpu_ns
from loopprof.reports.analysis.loop_figures import loop_figures
from loopprof.reports.analysis.loops import (
    LoopThreads,
    accepts_are_seen,
    loops_in,
)
from loopprof.reports.loop_model import Loop

# Some servers put a pid, or a count that keeps rising, into a thread's name.
_LONG_NUMBER = re.compile(r"[0-9]{3,}")


def loop_labels(loop: Loop | LoopThreads) -> Labels:
    return _LONG_NUMBER.sub("N", loop.name), loop.mechanism


def count_interval(ledger: Ledger, observed: Interval, recording: Source, weight: Weight) -> None:
    source = Source(recording.header, calibration=recording.calibration)
    source.add_interval(observed.weighted(weight))
    loops = loops_in(source)
    _count_target(ledger, source, observed)
    _count_calls(ledger, source)
    _count_loops(ledger, source, loops)
    _count_listeners(ledger, source, loops)
    _count_tracing(ledger, source, observed)


def _count_target(ledger: Ledger, source: Source, observed: Interval) -> None:
    if "charge" in source.header.measures:
        ledger.add_ns(catalog.TARGET_CPU, observed.charged_ns)
    if "switches" in source.header.measures:
        ledger.add(catalog.TARGET_SWITCHES, sum(each.switches for each in source.threads.values()))


def _count_calls(ledger: Ledger, source: Source) -> None:
    header, profile = source.header, Profile([source])
    _, rows = Corrector(profile, raw=False).figures_of(profile.threads(), histograms={})
    for row in rows:
        labels = row.name, row.role
        ledger.add(catalog.CALLS, row.calls, *labels)
        ledger.add_ns(catalog.CALL_CPU, best_cpu_ns(row), *labels)
        for errno, count in (row.errors or {}).items():
            ledger.add(catalog.CALL_ERRORS, count, *labels, errno)
        if row.name in header.byte_calls:
            ledger.add(catalog.CALL_BYTES, row.bytes, *labels)
        if "histogram" in header.measures:
            ledger.add_ns(catalog.CALL_DURATION, row.wall_ns, *labels)
    # The probe reads its maps as they change, so a duration can come an interval before its call.
    for name, runs in source.measured.histograms.items():
        ledger.observe(catalog.CALL_DURATION, source.histogram(runs), name, profile.role_of(name))


def _count_loops(ledger: Ledger, source: Source, loops: list[LoopThreads]) -> None:
    for each in loop_figures(source, loops):
        ledger.add(catalog.LOOP_ITERATIONS, each.iterations, *loop_labels(each))
        ledger.add(catalog.LOOP_EVENTS, each.events, *loop_labels(each))
        ledger.add_ns(catalog.LOOP_RUN_DELAY, each.run_delay_ns, *loop_labels(each))
    # A helper thread that polled once and now sleeps elsewhere would look fully busy.
    for loop in (loop for loop in loops if loop.can_stall):
        labels, counts = loop_labels(loop), loop.counts
        ledger.observe(catalog.LOOP_BUSY, source.histogram(loop.parts[0][1].busy), *labels)
        ledger.add_ns(catalog.LOOP_BUSY, counts.busy_ns, *labels)
        ledger.add_ns(catalog.LOOP_WAIT, counts.wait_ns, *labels)
        ledger.add(catalog.LOOP_STALLS, counts.stalls, *labels)


def _count_listeners(ledger: Ledger, source: Source, loops: list[LoopThreads]) -> None:
    for listener in (source.listeners or Listeners()).sums.values():
        address = listener.address
        # Each cause starts at 0, so that `increase` sees its first drop.
        for cause, count in (dict.fromkeys(catalog.DROP_CAUSES, 0) | listener.drops).items():
            ledger.add(catalog.LISTENER_DROPS, count, address, cause)
        if accepts_are_seen(listener, loops):
            ledger.add(catalog.LISTENER_ACCEPTS, listener.accepted, address)
            ledger.observe(catalog.LISTENER_WAIT, source.histogram(listener.accept_waits), address)


def _count_tracing(ledger: Ledger, source: Source, interval: Interval) -> None:
    ledger.add_ns(catalog.RECORDED, source.duration_ns)
    ledger.add_ns(catalog.OBSERVED, interval.covered_ns)
    for cause, count in interval.lost.items():
        ledger.add(catalog.LOSSES, count, cause)
    if source.is_calibrated:
        overhead_ns = window_overhead_ns(interval, source.header, source.calibration).value
        edges_ns = (interval.unobserved or Unobserved()).attached_ns
        with_edges = 1 + edges_ns / max(interval.covered_ns, 1)
        ledger.add_ns(catalog.TRACER_OVERHEAD, overhead_ns * with_edges)
