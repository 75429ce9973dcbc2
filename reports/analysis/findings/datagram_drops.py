"""A UDP socket whose buffer overflows."""

from collections.abc import Iterator

from loopprof.collectors.words import count, percent
from loopprof.reports.analysis.findings.rule import Fault, Rule
from loopprof.reports.analysis.findings.scene import Scene

LEAST_DROPS = 10
DROPPED_SHARE = 0.001
# What a client waits before it asks again.
RETRY_NS = 1_000_000_000


def _find(scene: Scene) -> Iterator[Fault]:
    for address, sums in scene.source.measured.datagrams.items():
        arrived = sums.drops + sums.datagrams
        if sums.drops < max(LEAST_DROPS, DROPPED_SHARE * arrived):
            continue
        yield Fault(
            pid=sums.pid,
            subject=address,
            summary=f"The UDP socket at {address} dropped {count(sums.drops)} datagrams and "
            f"received {count(sums.datagrams)}, so {percent(sums.drops / arrived)}% were lost.",
            evidence={"address": address, "drops": sums.drops, "received": sums.datagrams},
            advice="Read faster, with recvmmsg or with more sockets under SO_REUSEPORT. For "
            "bursts, "
            "raise SO_RCVBUF and net.core.rmem_max.",
            harm_ns=sums.drops * RETRY_NS,
            is_felt=True,
        )


RULE = Rule("datagram-drops", _find, needs=("requests",))
