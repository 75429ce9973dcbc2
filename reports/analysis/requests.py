"""Requests, exchanges with peers, and connections, over one or more recordings."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TypeVar

from loopprof.collectors.model.endpoints import OTHER_ENDPOINTS, EndpointSums
from loopprof.collectors.model.histogram import Histogram
from loopprof.collectors.model.profile import Source
from loopprof.collectors.model.surveys import EndpointState, ProcessState
from loopprof.collectors.words import ratio
from loopprof.reports.request_model import (
    Connections,
    Datagrams,
    Descriptors,
    Peer,
    Requests,
    Turns,
)

ALL_ADDRESSES = "*"
THROUGH_A_RING = "the I/O goes through io_uring, where it cannot be seen"
PARTLY_UNSEEN = "some I/O goes through io_uring or an untraced process, and is left out"
FROM_THE_READ = "before Linux 6.3, requests on a Unix socket are timed only from their read"
_MOST_PROCESSES = 8
_UNLIMITED = 1 << 62

_Figures = TypeVar("_Figures", bound=Turns)


def _mean(total: int, number: int) -> int | None:
    return round(total / number) if number else None


@dataclass
class _Row:
    """One address, in any number of recordings."""

    sums: EndpointSums = field(default_factory=EndpointSums)
    latency: Histogram = field(default_factory=Histogram)
    # None for a recording that has no survey.
    states: list[EndpointState | None] = field(default_factory=list)
    has_ring: bool = False
    has_unseen: bool = False

    def add(self, source: Source, sums: EndpointSums | None, state: EndpointState | None) -> None:
        if sums:
            self.sums.add(sums)
            self.latency.add(sums.latency, source.header.histogram_bits)
        self.states.append((state or EndpointState()) if source.surveys else None)

    def filled(self, figures: _Figures) -> _Figures:
        sums = self.sums
        figures.latency_mean_ns = _mean(sums.latency_ns, sums.turns)
        figures.latency_p50_ns = self.latency.percentile_ns(50, sums.latency_max_ns)
        figures.latency_p99_ns = self.latency.percentile_ns(99, sums.latency_max_ns)
        figures.latency_max_ns = sums.latency_max_ns if sums.turns else None
        figures.bytes_in, figures.bytes_out = sums.bytes_in, sums.bytes_out
        figures.abandoned, figures.retransmits = sums.abandoned, sums.retransmits
        figures.nagle_holds, figures.nagle_ns = sums.nagle_holds, sums.nagle_ns
        figures.window_holds, figures.window_ns = sums.window_holds, sums.window_ns
        states = [state for state in self.states if state]
        if len(states) == len(self.states):
            figures.unanswered = sum(state.unanswered for state in states)
            figures.oldest_unanswered_ns = (
                max((each.oldest_ns for each in states), default=0) or None
            )
            figures.open = sum(state.open for state in states)
            figures.close_wait = sum(state.close_wait for state in states)
        return figures

    def requests(self, address: str, duration_ns: int) -> Requests:
        sums, count = self.sums, self.sums.turns
        if (self.has_ring or self.has_unseen) and not count:
            return Requests(
                address=address, reason=THROUGH_A_RING if self.has_ring else PARTLY_UNSEEN
            )
        is_timed = not sums.lacks_arrivals
        figures = Requests(
            address=address,
            count=count,
            per_s=ratio(count * 1e9, duration_ns),
            queued_ns=sums.queued_ns if is_timed else None,
            handling_ns=sums.handling_ns,
            sending_ns=sums.sending_ns,
            accepted=sums.opened,
            refusals=sums.refusals,
            reason=PARTLY_UNSEEN if self.has_unseen else None if is_timed else FROM_THE_READ,
        )
        return self.filled(figures)

    def peer(self, address: str) -> Peer:
        sums = self.sums
        figures = Peer(
            address=address,
            connects=sums.opened,
            connect_errors=dict(Counter(sums.connect_errors).most_common()),
            connect_mean_ns=_mean(sums.connect_ns, sums.connected),
            exchanges=sums.turns,
            first_byte_mean_ns=_mean(sums.handling_ns, sums.turns),
        )
        return self.filled(figures)


def serves_through_a_ring(source: Source) -> bool:
    loops = [thread.loop for thread in source.threads.values() if thread.loop]
    return any(loop.mechanism == "io_uring" for loop in loops) and not any(
        loop.serving for loop in loops
    )


def _served(sources: list[Source]) -> dict[str, _Row]:
    rows: defaultdict[str, _Row] = defaultdict(_Row)
    for source in sources:
        listened = source.surveys.listened if source.surveys else {}
        states = source.surveys.last.served if source.surveys else {}
        has_ring = serves_through_a_ring(source)
        for address in listened | dict.fromkeys(source.measured.served):
            for row in rows[address], rows[ALL_ADDRESSES]:
                row.add(source, source.measured.served.get(address), states.get(address))
                row.has_ring |= has_ring
                row.has_unseen |= listened.get(address, False)
    return rows


def _are_measured(sources: list[Source]) -> bool:
    return all(source.measures("requests") for source in sources)


def requests_of(sources: list[Source]) -> tuple[list[Requests] | None, Requests | None]:
    """Each address, busiest first, and their sum. Rates are those of a mean recording."""
    if not _are_measured(sources):
        return None, None
    duration_ns = sum(source.covered_ns for source in sources)
    rows = _served(sources)
    whole = rows.pop(ALL_ADDRESSES, _Row()).requests(ALL_ADDRESSES, duration_ns)
    each = [row.requests(address, duration_ns) for address, row in rows.items()]
    each.sort(key=lambda row: (row.address == OTHER_ENDPOINTS, -(row.count or 0)))
    return each, whole


def peers_of(sources: list[Source]) -> list[Peer] | None:
    """Those that took the most time first."""
    if not _are_measured(sources):
        return None
    rows: defaultdict[str, _Row] = defaultdict(_Row)
    for source in sources:
        states = source.surveys.last.peers if source.surveys else {}
        for address in dict.fromkeys([*source.measured.peers, *states]):
            rows[address].add(source, source.measured.peers.get(address), states.get(address))
    ranked = sorted(
        rows.items(), key=lambda item: -item[1].sums.latency_ns - item[1].sums.connect_ns
    )
    return [row.peer(address) for address, row in ranked]


def _descriptors(source: Source, process: ProcessState) -> Descriptors:
    limit = process.fd_limit if 0 <= process.fd_limit < _UNLIMITED else None
    return Descriptors(
        pid=process.pid, name=source.name_of(process.pid), open=process.fds, limit=limit
    )


def connections_of(sources: list[Source]) -> list[Connections] | None:
    connections = []
    for index, source in enumerate(sources):
        if not (source.measures("requests") and (surveys := source.surveys)):
            continue
        fullest = sorted(
            surveys.fullest.values(), key=lambda each: -each.fds / max(each.fd_limit, 1)
        )
        datagrams = source.measured.datagrams.items()
        connections.append(
            Connections(
                host=source.header.host.name,
                source=index,
                states=surveys.last.states,
                timeline={state: peaks.values for state, peaks in surveys.states.items()},
                descriptors=[_descriptors(source, each) for each in fullest[:_MOST_PROCESSES]],
                datagrams=[
                    Datagrams(address=address, received=sums.datagrams, drops=sums.drops)
                    for address, sums in sorted(datagrams, key=lambda item: -item[1].drops)
                ],
            )
        )
    return connections or None
