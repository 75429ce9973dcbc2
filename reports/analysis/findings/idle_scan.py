"""A select or poll that spends its time on idle descriptors."""

from collections.abc import Iterator

from loopprof.collectors.words import count, percent, ratio
from loopprof.reports.analysis.findings.rule import Fault, Rule, without_a_visible_loop
from loopprof.reports.analysis.findings.scene import Scene

SCANNED_PER_WAKE = 500
SCANNED_PER_EVENT = 100
SCAN_CPU_SHARE = 0.25


def _find(scene: Scene) -> Iterator[Fault]:
    for loop in scene.working_loops:
        if not (scanned := loop.counts.scanned):
            continue
        per_wake = ratio(scanned, loop.counts.iterations) or 0
        per_event = scanned / max(loop.counts.events, 1)
        share = loop.cpu_ns_in("wait") / loop.cpu_ns
        if per_wake < SCANNED_PER_WAKE or per_event < SCANNED_PER_EVENT or share < SCAN_CPU_SHARE:
            continue
        yield Fault(
            pid=loop.pid,
            subject=loop.key,
            harm_ns=share * loop.cpu_ns,
            summary=f"{loop.mechanism} in {loop.label} scans {count(per_wake)} descriptors a wake, "
            f"{count(per_event)} for each one that is ready. That is {percent(share)}% of the "
            "loop's CPU.",
            evidence={
                "scanned_per_wake": per_wake,
                "scanned_per_event": per_event,
                "cpu_share": share,
            },
            advice="Use epoll or kqueue, whose cost does not grow with idle connections.",
        )


RULE = Rule(
    "idle-scan", _find, needs=("loops",), doubt=without_a_visible_loop, explains=("loop-saturated",)
)
