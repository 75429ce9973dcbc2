"""Workers that all wake for one connection."""

from collections import defaultdict
from collections.abc import Iterator

from loopprof.collectors.model.sums import sum_of
from loopprof.collectors.words import count, duration
from loopprof.reports.analysis.findings.rule import Fault, Rule, without_a_visible_loop
from loopprof.reports.analysis.findings.scene import LEAST_CONNECTIONS, Scene
from loopprof.reports.analysis.loops import LoopThreads

HERD_MISSES_PER_CONNECTION = 0.5


def _find(scene: Scene) -> Iterator[Fault]:
    by_listener: defaultdict[int, list[LoopThreads]] = defaultdict(list)
    for loop in scene.loops:
        if loop.listener:
            by_listener[loop.listener].append(loop)
    for inode, workers in by_listener.items():
        if not any(loop.counts.accept_misses for loop in workers):
            continue
        counts = sum_of(loop.counts for loop in workers)
        misses, accepted = counts.accept_misses, counts.accepted
        if len(workers) < 2 or accepted < LEAST_CONNECTIONS:
            continue
        if misses < HERD_MISSES_PER_CONNECTION * accepted:
            continue
        waits_ns = sum(loop.cpu_ns_in("wait") for loop in workers)
        wasted_ns = waits_ns * misses // max(counts.iterations, misses)
        yield Fault(
            pid=min(loop.pid for loop in workers),
            subject=("inode", inode),
            harm_ns=wasted_ns,
            summary=f"{len(workers)} workers of {workers[0].name} wake for the same connection: "
            f"{count(misses)} wakes found nothing to accept, for {count(accepted)} connections. "
            f"Those wakes cost about {duration(wasted_ns)} of CPU.",
            evidence={"workers": len(workers), "empty_accepts": misses, "accepted": accepted},
            advice="Register the listener with EPOLLEXCLUSIVE, or give each worker its own with "
            "SO_REUSEPORT.",
        )


RULE = Rule("thundering-herd", _find, needs=("loops",), doubt=without_a_visible_loop)
