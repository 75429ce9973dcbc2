"""Adds one interval to the counters and histograms.

An interval is corrected and scaled on its own, once. A report revises its whole estimate as it
learns more, which a counter must never do.
"""

import re

from loopprof.collectors.model.profile import Profile, Source
from loopprof.collectors.model.records import Interval, Unobserved
from loopprof.collectors.model.windows import window_overhead_ns
from loopprof.exporter import catalog
from loopprof.exporter.ledger import Labels, Ledger
from loopprof.exporter.scaling import Scale, is_calibrated
from loopprof.reports.analysis.correction import Corrector
from loopprof.reports.analysis.flat import best_cpu_ns
from loopprof.reports.analysis.loops import LoopThreads, loops_from_calls, loops_in
from loopprof.reports.loop_model import Loop

# Some servers put a pid, or a count that keeps rising, into a thread's name.
_LONG_NUMBER = re.compile(r"[0-9]{3,}")


def loop_labels(loop: Loop | LoopThreads) -> Labels:
    return _LONG_NUMBER.sub("N", loop.name), loop.mechanism


def count_interval(ledger: Ledger, interval: Interval, recording: Source, scale: Scale) -> None:
    source = Source(recording.header, calibration=recording.calibration)
    source.add(interval)
    loops = loops_in(source)
    _count_target(ledger, source, interval, scale)
    _count_calls(ledger, source, scale)
    _count_loops(ledger, source, loops, scale)
    _count_listeners(ledger, source, loops, scale)
    _count_tracing(ledger, source, interval)


def _count_target(ledger: Ledger, source: Source, interval: Interval, scale: Scale) -> None:
    if "charge" in source.header.measures:
        ledger.add(catalog.TARGET_CPU, interval.charged_ns / 1e9)
    if "switches" in source.header.measures:
        switches = sum(thread.switches for thread in interval.threads)
        ledger.add(catalog.TARGET_SWITCHES, scale.count(switches))


def _count_calls(ledger: Ledger, source: Source, scale: Scale) -> None:
    header, profile = source.header, Profile([source])
    _, rows = Corrector(profile, raw=False).figures_of(profile.threads(), histograms={})
    for row in rows:
        labels = row.name, row.role
        ledger.add(catalog.CALLS, scale.count(row.calls), *labels)
        ledger.add(catalog.CALL_CPU, scale.cpu_s(best_cpu_ns(row)), *labels)
        for errno, count in (row.errors or {}).items():
            ledger.add(catalog.CALL_ERRORS, scale.count(count), *labels, errno)
        if row.name in header.byte_calls:
            ledger.add(catalog.CALL_BYTES, scale.count(row.bytes), *labels)
        if "histogram" in header.measures:
            ledger.add(catalog.CALL_DURATION, scale.wall_s(row.wall_ns), *labels)
    # The probe reads its maps as they change, so a duration can come an interval before its call.
    for name, buckets in source.buckets.items():
        labels = name, profile.role_of(name)
        ledger.observe(
            catalog.CALL_DURATION, scale.buckets(buckets), header.histogram_bits, *labels
        )


def _count_loops(ledger: Ledger, source: Source, loops: list[LoopThreads], scale: Scale) -> None:
    if "loops" not in source.header.measures:
        for each in loops_from_calls(source):
            ledger.add(catalog.LOOP_ITERATIONS, scale.count(each.iterations), *loop_labels(each))
    for loop in loops:
        labels, counts = loop_labels(loop), loop.counts
        ledger.add(catalog.LOOP_ITERATIONS, scale.count(counts["iterations"]), *labels)
        ledger.add(catalog.LOOP_RUN_DELAY, scale.wall_s(counts["run_delay_ns"]), *labels)
        if loop.mechanism != "io_uring":
            ledger.add(catalog.LOOP_EVENTS, scale.count(counts["events"]), *labels)
        # A helper thread that polled once and now sleeps elsewhere would look fully busy.
        if loop.can_stall:
            busy = scale.buckets(loop.parts[0][1].busy_buckets)
            ledger.observe(catalog.LOOP_BUSY, busy, source.header.histogram_bits, *labels)
            ledger.add(catalog.LOOP_BUSY, scale.wall_s(counts["busy_ns"]), *labels)
            ledger.add(catalog.LOOP_WAIT, scale.wall_s(counts["wait_ns"]), *labels)
            # Most windows are too short to hold a stall, so these can only be a lower bound.
            ledger.add(catalog.LOOP_STALLS, counts["stalls"], *labels)


def _count_listeners(
    ledger: Ledger, source: Source, loops: list[LoopThreads], scale: Scale
) -> None:
    with_rings = {loop.pid for loop in loops if loop.mechanism == "io_uring"}
    for listener in (source.listeners or {}).values():
        # The kernel counts drops through a budget's gaps. Each cause starts at 0, so that
        # `increase` sees its first drop.
        for cause in dict.fromkeys([*catalog.DROP_CAUSES, *listener.drops]):
            ledger.add(catalog.LISTENER_DROPS, listener.drops[cause], listener.address, cause)
        # A ring accepts with no call that we could count.
        if listener.wait_buckets or with_rings.isdisjoint(listener.pids):
            waits = scale.buckets(listener.wait_buckets)
            ledger.add(catalog.LISTENER_ACCEPTS, sum(waits.values()), listener.address)
            ledger.observe(
                catalog.LISTENER_WAIT, waits, source.header.histogram_bits, listener.address
            )


def _count_tracing(ledger: Ledger, source: Source, interval: Interval) -> None:
    ledger.add(catalog.RECORDED, source.duration_ns / 1e9)
    ledger.add(catalog.OBSERVED, source.covered_ns / 1e9)
    for cause, count in interval.lost.items():
        ledger.add(catalog.LOSSES, count, cause)
    if is_calibrated(source):
        overhead_ns = window_overhead_ns(interval, source.header, source.calibration).value
        edges_ns = (interval.unobserved or Unobserved()).attached_ns
        with_edges = 1 + edges_ns / max(interval.covered_ns, 1)
        ledger.add(catalog.TRACER_OVERHEAD, overhead_ns * with_edges / 1e9)
