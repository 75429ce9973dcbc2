"""Rules about what keeps ready events waiting."""

from collections.abc import Iterator

from loopprof.collectors.words import count, duration, percent, plural
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.loop_model import Finding, Stall

CRITICAL_STALL_NS = 1_000_000_000
STARVED_SHARE_OF_TIME = 0.25
STARVED_SHARE_OF_CPU = 0.5
STARVED_LEAST_NS = 100_000_000
# Threads that wake each other also queue, often but briefly.
STARVED_NS_PER_SWITCH = 250_000
HUNG_LEAST_NS = 500_000_000

_ADVICE_BY_CALL = {
    "futex": "Shorten what holds the lock, or do not take it on the loop.",
    "nanosleep": "Replace the sleep with a timer of the loop.",
    "clock_nanosleep": "Replace the sleep with a timer of the loop.",
    "poll": "A library, often the resolver, is waiting by itself. Use an asynchronous one.",
    "ppoll": "A library, often the resolver, is waiting by itself. Use an asynchronous one.",
    "wait4": "Wait for the child by a signal or a pidfd.",
}


def _culprit(stall: Stall) -> str | None:
    """Its longest call, if that took most of it."""
    return stall.call if (stall.call_ns or 0) > stall.duration_ns / 2 else None


def stall_cause(stall: Stall) -> str:
    """Such as `blocked in fsync on /var/log/app.log`."""
    cause = stall.kind.replace("-", " ")
    if stall.kind == "backlog":
        return "working through a backlog"
    if _culprit(stall):
        cause = "blocked" if stall.kind == "blocked" else "running"
        return f"{cause} in {stall.call}" + (f" on {stall.object}" if stall.object else "")
    return cause


def _stall_advice(stall: Stall) -> str:
    if stall.kind == "computing":
        return "Split the work into slices, or move it to another thread."
    if stall.call is None:
        return "It slept in no long call: look for page faults, a stop signal or many short calls."
    return _ADVICE_BY_CALL.get(
        stall.call, "Make that call non-blocking, or move it to another thread."
    )


def loop_stall(scene: Scene) -> Iterator[Finding]:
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
        at_least = "" if loop.counts["stalls"] <= len(scene.stalls) else "at least "
        times = "once. It" if len(stalls) == 1 else f"{len(stalls):,} times. The worst"
        lasted = "has lasted" if worst.ongoing else "lasted"
        ending = ", and had not ended" if worst.ongoing else ""
        yield Finding(
            id="loop-stall",
            severity="critical" if worst.duration_ns >= CRITICAL_STALL_NS else "warning",
            pid=loop.pid,
            summary=f"The loop of {loop.label} stalled {at_least}{times} "
            f"{lasted} {duration(worst.duration_ns)}, {stall_cause(worst)}{ending}. "
            "Every client of that loop waited meanwhile.",
            evidence={
                "stalls": len(stalls),
                "total_ns": sum(stall.duration_ns for stall in stalls),
                "worst_ns": worst.duration_ns,
                "kind": worst.kind,
                "call": _culprit(worst),
            },
            advice=_stall_advice(worst),
        )


def stalled_before_attach(scene: Scene) -> Iterator[Finding]:
    """A loop that never reaches its wait is never seen, but its listener gives it away."""
    source = scene.source
    if source.covered_ns < HUNG_LEAST_NS or source.header.budget:
        return
    watched_pids = {loop.pid for loop in scene.loops if loop.counts["iterations"]}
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
        yield Finding(
            id="loop-stall",
            severity="critical",
            pid=thread.pid,
            summary=f"{thread.name} (pid {thread.pid}) listens on {own[0].address}, but neither "
            f"waited for events nor accepted in all {duration(source.covered_ns)}. Its main thread "
            f"{doing}, with {plural(queued, 'connection')} queued.",
            evidence={"worst_ns": source.covered_ns, "queued": queued, "call": call},
            advice="The stall began before the recording, so it has no stack. Take one with a "
            "debugger.",
        )


def cpu_starved(scene: Scene) -> Iterator[Finding]:
    for loop in scene.loops:
        delay_ns = loop.counts["run_delay_ns"]
        enough_ns = max(
            STARVED_SHARE_OF_TIME * scene.source.covered_ns,
            STARVED_SHARE_OF_CPU * loop.cpu_ns,
            STARVED_LEAST_NS,
            STARVED_NS_PER_SWITCH * sum(thread.switches for thread in loop.threads),
        )
        if delay_ns < enough_ns:
            continue
        yield Finding(
            id="cpu-starved",
            severity="warning",
            pid=loop.pid,
            summary=f"The loop of {loop.label} waited {duration(delay_ns)} for a CPU and ran for "
            f"{duration(loop.cpu_ns)}: {percent(delay_ns / (delay_ns + loop.cpu_ns))}% of the time "
            "that it had work was spent in the run queue.",
            evidence={"run_delay_ns": delay_ns, "cpu_ns": loop.cpu_ns},
            advice="Give it more CPUs, raise its cgroup's quota, or move what competes with it.",
        )


def signal_overflow(scene: Scene) -> Iterator[Finding]:
    for thread in scene.source.threads.values():
        if thread.signal_overflows:
            yield Finding(
                id="signal-overflow",
                severity="warning",
                pid=thread.pid,
                summary=f"The signal queue of {thread.name} (pid {thread.pid}) overflowed, and "
                f"SIGIO replaced {count(thread.signal_overflows)} of its I/O signals. Those "
                "clients hang until it polls every descriptor.",
                evidence={"dropped_signals": thread.signal_overflows},
                advice="Raise RLIMIT_SIGPENDING (ulimit -i), or use epoll, which cannot overflow.",
            )
