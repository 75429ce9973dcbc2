"""A loop that changes its epoll interest several times for each reply."""

from collections.abc import Iterator

from loopprof.collectors.words import percent
from loopprof.reports.analysis.code.suspects import Suspects
from loopprof.reports.analysis.findings.rule import Fault, Rule, without_a_visible_loop
from loopprof.reports.analysis.findings.scene import LEAST_REPLIES, Scene

# Adding and deleting each connection once is no churn.
CONTROL_CALLS_PER_CONNECTION = 2
CONTROL_CALLS_PER_REPLY = 2.5
CONTROL_CPU_SHARE = 0.08


def _find(scene: Scene) -> Iterator[Fault]:
    for loop in scene.working_loops:
        replies = loop.counts.replies
        churn = loop.control_calls - CONTROL_CALLS_PER_CONNECTION * loop.counts.accepted
        if replies < LEAST_REPLIES or churn < CONTROL_CALLS_PER_REPLY * replies:
            continue
        share = loop.cpu_ns_in("control") / loop.cpu_ns
        if share >= CONTROL_CPU_SHARE:
            yield Fault(
                pid=loop.pid,
                subject=loop.key,
                harm_ns=share * loop.cpu_ns,
                summary=f"{loop.label} calls epoll_ctl {loop.control_calls / replies:.1f} times "
                f"for each reply. That is {percent(share)}% of the loop's CPU.",
                evidence={"calls_per_reply": loop.control_calls / replies, "cpu_share": share},
                suspects=Suspects(loop.tids, "that", calls=["epoll_ctl"]),
                advice="Register each socket once, edge-triggered, or try the write before asking "
                "to be told when it is possible.",
            )


RULE = Rule(
    "ctl-churn",
    _find,
    needs=("threads", "cpu"),
    needs_to_pass=("loops",),
    doubt=without_a_visible_loop,
    explains=("loop-saturated",),
)
