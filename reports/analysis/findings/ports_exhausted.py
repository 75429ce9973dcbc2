"""A process that has run out of local ports."""

from collections import defaultdict
from collections.abc import Iterator

from loopprof.collectors.model.threads import Thread
from loopprof.collectors.words import count
from loopprof.reports.analysis.findings.rule import Fault, Rule, without_visible_io
from loopprof.reports.analysis.findings.scene import Scene

LEAST_FAILURES = 5
# A host with no IPv6 gives the same error, so without the probe's own count it must be the rule.
_FAILURES = ("connect", "EADDRNOTAVAIL"), ("bind", "EADDRINUSE")
FAILED_SHARE = 0.6
FAILURE_NS = 1_000_000_000


def _failures_of(scene: Scene, thread: Thread) -> int:
    if scene.has_requests:
        return thread.port_failures
    calls = [(thread.calls[name], error) for name, error in _FAILURES if name in thread.calls]
    failures = [(call.errors.get(error, 0), call.calls) for call, error in calls]
    return (
        sum(failed for failed, made in failures if failed >= FAILED_SHARE * made)
        or thread.port_failures
    )


def _find(scene: Scene) -> Iterator[Fault]:
    failures: defaultdict[int | None, int] = defaultdict(int)
    for thread in scene.source.threads.values():
        if failed := _failures_of(scene, thread):
            failures[thread.pid] += failed
    for pid, failed in failures.items():
        if failed < LEAST_FAILURES:
            continue
        peers = scene.source.measured.peers.items()
        address = max(
            (
                (sums.connect_errors["EADDRNOTAVAIL"], address)
                for address, sums in peers
                if "EADDRNOTAVAIL" in sums.connect_errors
            ),
            default=(0, None),
        )[1]
        yield Fault(
            pid=pid,
            summary=f"{scene.label_of(pid)} is out of local ports: {count(failed)} attempts to "
            f"{f'connect to {address}' if address else 'connect or bind'} found none free.",
            evidence={"failures": failed, "address": address},
            advice="Reuse connections, and close those that are done with. Then widen "
            "net.ipv4.ip_local_port_range, or set IP_BIND_ADDRESS_NO_PORT before a bind.",
            harm_ns=failed * FAILURE_NS,
            is_felt=True,
        )


RULE = Rule(
    "ports-exhausted",
    _find,
    needs=("errno",),
    needs_to_pass=("requests",),
    doubt=without_visible_io,
    severities=("critical",),
    explains=("connection-churn",),
)
