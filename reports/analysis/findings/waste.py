"""Rules about CPU that a loop spends for nothing."""

from collections.abc import Iterator

from loopprof.collectors.words import count, duration, percent, ratio
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.analysis.loops import LoopThreads
from loopprof.reports.loop_model import Finding

# A pattern is not worth changing in a loop that has done less than this.
LEAST_CPU_NS = 10_000_000
LEAST_CORE_SHARE = 0.01
LEAST_REPLIES = 50

SPIN_SHARE_OF_TIME = 0.1
SPIN_SHARE_OF_ITERATIONS = 0.5
SCANNED_PER_WAKE = 500
SCANNED_PER_EVENT = 100
SCAN_CPU_SHARE = 0.25
# Adding and deleting each connection once is no churn.
CONTROL_CALLS_PER_CONNECTION = 2
CONTROL_CALLS_PER_REPLY = 2.5
CONTROL_CPU_SHARE = 0.08
SMALL_SENDS_PER_REPLY = 4
SEND_CPU_SHARE = 0.1


def _working_loops(scene: Scene) -> list[LoopThreads]:
    if not scene.source.covered_ns:
        return []
    least_ns = max(LEAST_CPU_NS, LEAST_CORE_SHARE * scene.source.covered_ns)
    return [loop for loop in scene.loops if loop.cpu_ns >= least_ns]


def busy_spin(scene: Scene) -> Iterator[Finding]:
    for loop in _working_loops(scene):
        futile, futile_ns = loop.counts["futile_iterations"], loop.counts["futile_ns"]
        if futile_ns < SPIN_SHARE_OF_TIME * scene.source.covered_ns:
            continue
        if futile < SPIN_SHARE_OF_ITERATIONS * loop.counts["iterations"]:
            continue
        without_events = loop.counts["empty_wakes"] + loop.counts["timed_out_wakes"] > futile / 2
        yield Finding(
            id="busy-spin",
            severity="warning",
            pid=loop.pid,
            summary=f"The loop of {loop.label} spins: {count(futile)} of its "
            f"{count(loop.counts['iterations'])} waits returned at once and no I/O followed. That "
            f"took {duration(futile_ns)}, {percent(futile_ns / scene.source.covered_ns)}% of the "
            "time.",
            evidence={
                "futile_iterations": futile,
                "iterations": loop.counts["iterations"],
                "futile_ns": futile_ns,
            },
            advice="Its timeout is 0: round timeouts up, and sleep when nothing is due."
            if without_events
            else "An event fires and is never cleared: drop write interest when there is nothing "
            "to send, and close on HUP or end of file.",
        )


def idle_scan(scene: Scene) -> Iterator[Finding]:
    for loop in _working_loops(scene):
        scanned = loop.counts["scanned"]
        per_wake = ratio(scanned, loop.counts["iterations"]) or 0
        per_event = scanned / max(loop.counts["events"], 1)
        share = loop.cpu_ns_in("wait") / loop.cpu_ns
        if per_wake < SCANNED_PER_WAKE or per_event < SCANNED_PER_EVENT or share < SCAN_CPU_SHARE:
            continue
        yield Finding(
            id="idle-scan",
            severity="warning",
            pid=loop.pid,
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


def ctl_churn(scene: Scene) -> Iterator[Finding]:
    for loop in _working_loops(scene):
        replies = loop.counts["replies"]
        churn = loop.control_calls - CONTROL_CALLS_PER_CONNECTION * loop.counts["accepted"]
        share = loop.cpu_ns_in("control") / loop.cpu_ns
        if replies < LEAST_REPLIES or churn < CONTROL_CALLS_PER_REPLY * replies:
            continue
        if share >= CONTROL_CPU_SHARE:
            yield Finding(
                id="ctl-churn",
                severity="warning",
                pid=loop.pid,
                summary=f"{loop.label} calls epoll_ctl {loop.control_calls / replies:.1f} times "
                f"for each reply. That is {percent(share)}% of the loop's CPU.",
                evidence={"calls_per_reply": loop.control_calls / replies, "cpu_share": share},
                advice="Register each socket once, edge-triggered, or try the write before asking "
                "to be told when it is possible.",
            )


def small_writes(scene: Scene) -> Iterator[Finding]:
    for loop in _working_loops(scene):
        replies = loop.counts["replies"]
        share = loop.cpu_ns_in("send") / loop.cpu_ns
        if replies < LEAST_REPLIES or loop.counts["small_sends"] < SMALL_SENDS_PER_REPLY * replies:
            continue
        per_reply = loop.counts["socket_writes"] / replies
        if share >= SEND_CPU_SHARE:
            yield Finding(
                id="small-writes",
                severity="warning",
                pid=loop.pid,
                summary=f"{loop.label} sends each reply in {per_reply:.1f} pieces, many of them "
                f"tiny. Sends are {percent(share)}% of the loop's CPU.",
                evidence={"sends_per_reply": per_reply, "cpu_share": share},
                advice="Build the reply in one buffer, or send its pieces with one writev.",
            )
