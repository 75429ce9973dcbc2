"""A loop that goes round without sleeping or serving anyone."""

from collections.abc import Iterator

from loopprof.collectors.words import count, duration, percent
from loopprof.reports.analysis.code.suspects import Suspects
from loopprof.reports.analysis.findings.rule import Fault, Rule, without_a_loop
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.analysis.loops import LoopThreads

SPIN_SHARE_OF_TIME = 0.1
SPIN_SHARE_OF_ITERATIONS = 0.5


def _advice(scene: Scene, loop: LoopThreads) -> str:
    counts = loop.counts
    if not scene.source.measures("loops"):
        return "Look for a timeout of 0, or an event that is never cleared. libbpf can tell which."
    if 2 * (counts.empty_wakes + counts.timed_out_wakes) > counts.futile_iterations:
        return "Its timeout is 0: round timeouts up, and sleep when nothing is due."
    if 2 * (counts.other_writes + counts.socket_writes) > counts.futile_iterations:
        return "It wakes itself each time round: find the task or callback that is always due."
    return (
        "An event fires and is never cleared: drop write interest when there is nothing to send, "
        "and close on HUP or end of file."
    )


def _find(scene: Scene) -> Iterator[Fault]:
    for loop in scene.working_loops:
        futile, futile_ns = loop.counts.futile_iterations, loop.counts.futile_ns
        if futile_ns < SPIN_SHARE_OF_TIME * scene.source.covered_ns:
            continue
        if futile < SPIN_SHARE_OF_ITERATIONS * loop.counts.iterations:
            continue
        whole = next((each for each in (scene.whole or scene).loops if each.key == loop.key), loop)
        # A stretch alone cannot tell a spell of spinning from a loop that never sleeps.
        if whole.busy_polls and (scene.whole or not scene.is_stretch):
            continue
        yield Fault(
            pid=loop.pid,
            subject=loop.key,
            harm_ns=futile_ns,
            is_felt=2 * futile_ns >= scene.source.covered_ns - loop.counts.run_delay_ns,
            summary=f"The loop of {loop.label} spins: {count(futile)} of its "
            f"{count(loop.counts.iterations)} waits returned at once and no I/O followed. That "
            f"took {duration(futile_ns)}, {percent(futile_ns / scene.source.covered_ns)}% of the "
            "time.",
            evidence={
                "futile_iterations": futile,
                "iterations": loop.counts.iterations,
                "futile_ns": futile_ns,
            },
            suspects=Suspects(loop.tids, "its CPU"),
            advice=_advice(scene, loop),
        )


RULE = Rule(
    "busy-spin",
    _find,
    needs=("threads", "cpu"),
    needs_to_pass=("loops",),
    doubt=without_a_loop,
    explains=("loop-saturated",),
)
