"""The gauges that describe the recent past: findings, utilization and accept queues."""

from msgspec.structs import replace

from loopprof.collectors.model.profile import Profile, Source
from loopprof.collectors.model.records import Header, Interval
from loopprof.collectors.model.threads import Thread
from loopprof.exporter import catalog
from loopprof.exporter.counters import loop_labels
from loopprof.exporter.ledger import Ledger
from loopprof.reports.analysis.findings import RULES
from loopprof.reports.analysis.health import Health, health_of
from loopprof.reports.analysis.loops import LoopThreads, loops_in
from loopprof.reports.loop_model import Loop

# A child that polled once on its way out must not pass for the busiest loop.
_LEAST_SHARE_WATCHED = 0.25


def for_gauges(interval: Interval, header: Header) -> Interval:
    """Without the threads that no gauge is about. A minute of a forking server has thousands."""
    if "loops" not in header.measures:
        return interval  # such a tracer tells few threads apart, and any may be a loop
    listening = {pid for listener in interval.listeners or [] for pid in listener.pids}

    def matters(thread: Thread) -> bool:
        accepts = any(header.roles.get(name) == "accept" for name in thread.calls)
        return bool(thread.loop or thread.signal_overflows or accepts or thread.tid in listening)

    return replace(interval, threads=list(filter(matters, interval.threads)), histograms={})


def set_recent_gauges(ledger: Ledger, recent: Profile) -> None:
    (source,) = recent.sources
    health = health_of(recent)
    # Only a rule that could check may read 0, which says that the fault was looked for.
    for rule in RULES:
        for severity in rule.severities if rule.can_fire(source) else ():
            ledger.add(catalog.FINDINGS, 0, rule.id, severity)
    for finding in health.findings:
        ledger.add(catalog.FINDINGS, 1, finding.id, finding.severity)
    for loop in _timed_loops(source, health):
        ledger.raise_to(catalog.LOOP_UTILIZATION, loop.utilization, *loop_labels(loop))
    for listener in health.listeners or []:
        ledger.raise_to(catalog.LISTENER_QUEUE, listener.queue_max, listener.address)
        ledger.raise_to(catalog.LISTENER_BACKLOG, listener.backlog, listener.address)


def _timed_loops(source: Source, health: Health) -> list[Loop] | list[LoopThreads]:
    """Leaves out helper threads, whose time away from a wait is not work."""
    if "loops" not in source.header.measures:
        return [
            loop
            for loop in health.loops
            if loop.mechanism in ("epoll", "kqueue") or loop.tids == [loop.pid]
        ]
    loops = loops_in(source)
    least_ns = _LEAST_SHARE_WATCHED * source.covered_ns
    return [loop for loop in loops if loop.elapsed_ns >= least_ns and loop.can_stall]
