"""A loop that is away from its wait for so long that every client notices."""

from collections.abc import Iterator

from loopprof.collectors.words import duration, plural
from loopprof.reports.analysis.findings.rule import Fault, Rule
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.analysis.stalls import culprit_of, stall_cause
from loopprof.reports.loop_model import Stall

CRITICAL_STALL_NS = 1_000_000_000
HUNG_LEAST_NS = 500_000_000

_ADVICE_BY_CALL = {
    "futex": "Shorten what holds the lock, or do not take it on the loop.",
    "nanosleep": "Replace the sleep with a timer of the loop.",
    "clock_nanosleep": "Replace the sleep with a timer of the loop.",
    "poll": "A library, often the resolver, is waiting by itself. Use an asynchronous one.",
    "ppoll": "A library, often the resolver, is waiting by itself. Use an asynchronous one.",
    "wait4": "Wait for the child by a signal or a pidfd.",
}


def _stall_advice(stall: Stall) -> str:
    if stall.kind == "computing":
        return "Split the work into slices, or move it to another thread."
    if stall.call is None:
        return "It slept in no long call: look for page faults, a stop signal or many short calls."
    return _ADVICE_BY_CALL.get(
        stall.call, "Make that call non-blocking, or move it to another thread."
    )


def _stalled(scene: Scene) -> Iterator[Fault]:
    for loop in scene.loops:
        stalls = [
            stall
            for stall in scene.stalls
            if stall.tid in loop.tids and stall.kind in ("blocked", "computing")
        ]
        if not stalls:
            continue
        worst = stalls[0]
        # Only the worst are kept, so past some number this is a lower bound.
        at_least = "" if loop.counts.stalls <= len(scene.stalls) else "at least "
        times = "once. It" if len(stalls) == 1 else f"{len(stalls):,} times. The worst"
        lasted = "has lasted" if worst.ongoing else "lasted"
        ending = ", and had not ended" if worst.ongoing else ""
        yield Fault(
            is_critical=worst.duration_ns >= CRITICAL_STALL_NS,
            pid=loop.pid,
            summary=f"The loop of {loop.label} stalled {at_least}{times} "
            f"{lasted} {duration(worst.duration_ns)}, {stall_cause(worst)}{ending}. "
            "Every client of that loop waited meanwhile.",
            evidence={
                "stalls": len(stalls),
                "total_ns": sum(stall.duration_ns for stall in stalls),
                "worst_ns": worst.duration_ns,
                "kind": worst.kind,
                "call": culprit_of(worst),
            },
            advice=_stall_advice(worst),
        )


def _stalled_before_attach(scene: Scene) -> Iterator[Fault]:
    """A loop that never reaches its wait is never seen, but its listener gives it away."""
    source = scene.source
    if source.covered_ns < HUNG_LEAST_NS or source.header.budget:
        return
    watched_pids = {loop.pid for loop in scene.loops if loop.counts.iterations}
    watched_pids |= {stall.pid for stall in scene.stalls}
    for thread in source.threads.values():
        if thread.tid != thread.pid or thread.loop or not source.ran_throughout(thread):
            continue
        own = [each for each in scene.listeners.values() if thread.pid in each.pids]
        if not own or any(each.accepted or watched_pids & set(each.pids) for each in own):
            continue
        queued = sum(min(each.queue_timeline) for each in own)
        if not queued:
            continue
        call = next((inside.call for each, inside in source.unfinished if each is thread), None)
        doing = f"is inside {call}" if call else "is in no call"
        yield Fault(
            is_critical=True,
            pid=thread.pid,
            summary=f"{thread.name} (pid {thread.pid}) listens on {own[0].address}, but neither "
            f"waited for events nor accepted in all {duration(source.covered_ns)}. Its main thread "
            f"{doing}, with {plural(queued, 'connection')} queued.",
            evidence={"worst_ns": source.covered_ns, "queued": queued, "call": call},
            advice="The stall began before the recording, so it has no stack. Take one with a "
            "debugger.",
        )


def _find(scene: Scene) -> Iterator[Fault]:
    yield from _stalled_before_attach(scene)
    yield from _stalled(scene)


RULE = Rule("loop-stall", _find, needs=("loops",), severities=("warning", "critical"))
