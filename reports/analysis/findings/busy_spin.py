"""A loop that goes round without sleeping or serving anyone."""

from collections.abc import Iterator

from loopprof.collectors.words import count, duration, percent
from loopprof.reports.analysis.findings.rule import Fault, Rule
from loopprof.reports.analysis.findings.scene import Scene

SPIN_SHARE_OF_TIME = 0.1
SPIN_SHARE_OF_ITERATIONS = 0.5


def _find(scene: Scene) -> Iterator[Fault]:
    for loop in scene.working_loops:
        futile, futile_ns = loop.counts.futile_iterations, loop.counts.futile_ns
        if futile_ns < SPIN_SHARE_OF_TIME * scene.source.covered_ns:
            continue
        if futile < SPIN_SHARE_OF_ITERATIONS * loop.counts.iterations:
            continue
        without_events = loop.counts.empty_wakes + loop.counts.timed_out_wakes > futile / 2
        yield Fault(
            pid=loop.pid,
            summary=f"The loop of {loop.label} spins: {count(futile)} of its "
            f"{count(loop.counts.iterations)} waits returned at once and no I/O followed. That "
            f"took {duration(futile_ns)}, {percent(futile_ns / scene.source.covered_ns)}% of the "
            "time.",
            evidence={
                "futile_iterations": futile,
                "iterations": loop.counts.iterations,
                "futile_ns": futile_ns,
            },
            advice="Its timeout is 0: round timeouts up, and sleep when nothing is due."
            if without_events
            else "An event fires and is never cleared: drop write interest when there is nothing "
            "to send, and close on HUP or end of file.",
        )


RULE = Rule("busy-spin", _find, needs=("loops",))
