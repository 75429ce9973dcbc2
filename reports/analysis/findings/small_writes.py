"""Replies that are sent in many small pieces."""

from collections.abc import Iterator

from loopprof.collectors.words import percent
from loopprof.reports.analysis.findings.rule import Fault, Rule
from loopprof.reports.analysis.findings.scene import LEAST_REPLIES, Scene

SMALL_SENDS_PER_REPLY = 4
SEND_CPU_SHARE = 0.1


def _find(scene: Scene) -> Iterator[Fault]:
    for loop in scene.working_loops:
        replies = loop.counts.replies
        share = loop.cpu_ns_in("send") / loop.cpu_ns
        if replies < LEAST_REPLIES or loop.counts.small_sends < SMALL_SENDS_PER_REPLY * replies:
            continue
        per_reply = loop.counts.socket_writes / replies
        if share >= SEND_CPU_SHARE:
            yield Fault(
                pid=loop.pid,
                summary=f"{loop.label} sends each reply in {per_reply:.1f} pieces, many of them "
                f"tiny. Sends are {percent(share)}% of the loop's CPU.",
                evidence={"sends_per_reply": per_reply, "cpu_share": share},
                advice="Build the reply in one buffer, or send its pieces with one writev.",
            )


RULE = Rule("small-writes", _find, needs=("loops",))
