"""Connections that the other side has closed, and the target never does."""

from collections.abc import Iterator

from loopprof.collectors.words import count
from loopprof.reports.analysis.findings.rule import Fault, Rule
from loopprof.reports.analysis.findings.scene import Scene

LEAKED = 10
# A pool may find out only when it next uses one, so toward a peer they must be many, or growing.
LEAKED_TO_A_PEER = 100


def _find(scene: Scene) -> Iterator[Fault]:
    if not (surveys := scene.source.surveys):
        return
    for address, state in [*surveys.last.served.items(), *surveys.last.peers.items()]:
        if state.forgotten < LEAKED:
            continue
        is_served = surveys.last.served.get(address) is state
        before = surveys.first.peers.get(address)
        is_growing = state.close_wait - (before.close_wait if before else 0) >= LEAKED
        if not (is_served or is_growing or state.forgotten >= LEAKED_TO_A_PEER):
            continue
        process = next((each for each in surveys.last.processes if each.pid == state.pid), None)
        room = (
            f" It has {count(process.fds)} descriptors open, of {count(process.fd_limit)}."
            if process
            else ""
        )
        yield Fault(
            pid=state.pid,
            subject=address,
            summary=f"{scene.label_of(state.pid)} holds {count(state.close_wait)} connections "
            f"{'at' if is_served else 'to'} {address} in CLOSE_WAIT: the other side has closed "
            f"them, and it has not.{room}",
            evidence={"address": address, "close_wait": state.close_wait},
            advice="Close the socket when a read returns 0, and on every path of error.",
            # A loop that is stalled closes nothing.
            follows_from=("loop-stall",) if process and process.unread else (),
        )


def _doubt(scene: Scene) -> str | None:
    return None if scene.source.surveys else "the target had too many descriptors to look at"


RULE = Rule("close-wait-leak", _find, needs=("requests",), doubt=_doubt)
