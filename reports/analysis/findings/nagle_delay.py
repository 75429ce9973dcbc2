"""Sends that Nagle's algorithm holds until the other side's delayed ACK comes."""

from collections.abc import Iterator

from loopprof.collectors.words import count, duration, percent
from loopprof.reports.analysis.findings.rule import Fault, Rule, without_visible_io
from loopprof.reports.analysis.findings.scene import Scene

LEAST_HOLDS = 5
# A delayed ACK takes 40 ms or more, and a prompt one a round trip.
HOLD_NS = 10_000_000
HELD_SHARE = 0.1


def _find(scene: Scene) -> Iterator[Fault]:
    measured = scene.source.measured
    for is_served, rows in (True, measured.served), (False, measured.peers):
        for address, sums in rows.items():
            if sums.nagle_holds < LEAST_HOLDS or not sums.turns:
                continue
            if sums.nagle_ns < max(HOLD_NS * sums.nagle_holds, HELD_SHARE * sums.latency_ns):
                continue
            what = f"replies at {address}" if is_served else f"messages to {address}"
            yield Fault(
                pid=sums.pid,
                subject=address,
                summary=f"Nagle's algorithm held back the end of {count(sums.nagle_holds)} "
                f"{what}, for "
                f"{duration(sums.nagle_ns / sums.nagle_holds)} each. That is "
                f"{percent(min(sums.nagle_ns / max(sums.latency_ns, 1), 1))}% of the latency "
                "there, whose mean is "
                f"{duration(sums.latency_ns / sums.turns)}.",
                evidence={"address": address, "holds": sums.nagle_holds, "held_ns": sums.nagle_ns},
                advice="Set TCP_NODELAY on the connection, or send the pieces with one call.",
                harm_ns=sums.nagle_ns,
                is_felt=True,
            )


RULE = Rule("nagle-delay", _find, needs=("requests",), doubt=without_visible_io)
