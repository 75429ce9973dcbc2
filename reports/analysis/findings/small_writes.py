"""Replies that are sent in many small pieces."""

from collections.abc import Iterator

from loopprof.collectors.words import percent
from loopprof.reports.analysis.code.suspects import Suspects
from loopprof.reports.analysis.findings.rule import Fault, Rule, without_a_visible_loop
from loopprof.reports.analysis.findings.scene import LEAST_REPLIES, Scene
from loopprof.reports.analysis.loops import LoopThreads

SMALL_SENDS_PER_REPLY = 4
# Or so many pieces, each smaller on average than a packet.
PIECES_PER_REPLY = 16
PIECE_BYTES = 1400
SEND_CPU_SHARE = 0.1


def _sends_in_pieces(loop: LoopThreads) -> bool:
    counts = loop.counts
    if counts.small_sends >= SMALL_SENDS_PER_REPLY * counts.replies:
        return True
    if counts.socket_writes < PIECES_PER_REPLY * counts.replies:
        return False
    roles = loop.source.header.roles
    sends = [
        call
        for each in loop.threads
        for name, call in each.calls.items()
        if roles.get(name) == "send"
    ]
    return sum(call.bytes for call in sends) < PIECE_BYTES * sum(call.calls for call in sends)


def _find(scene: Scene) -> Iterator[Fault]:
    for loop in scene.working_loops:
        replies = loop.counts.replies
        if not replies or loop.counts.socket_writes < SMALL_SENDS_PER_REPLY * LEAST_REPLIES:
            continue
        if not _sends_in_pieces(loop):
            continue
        share = loop.cpu_ns_in("send") / loop.cpu_ns
        per_reply = loop.counts.socket_writes / replies
        if share >= SEND_CPU_SHARE:
            sends = [call for call, role in scene.source.header.roles.items() if role == "send"]
            yield Fault(
                pid=loop.pid,
                subject=loop.key,
                harm_ns=share * loop.cpu_ns,
                summary=f"{loop.label} sends each reply in {per_reply:.1f} small "
                f"pieces. Sends are {percent(share)}% of the loop's CPU.",
                evidence={"sends_per_reply": per_reply, "cpu_share": share},
                suspects=Suspects(loop.tids, "that", calls=sends),
                advice="Build the reply in one buffer, or send its pieces with one writev.",
            )


RULE = Rule(
    "small-writes",
    _find,
    # From counts alone, a broadcast to many sockets would look the same.
    needs=("loops",),
    doubt=without_a_visible_loop,
    explains=("loop-saturated",),
)
