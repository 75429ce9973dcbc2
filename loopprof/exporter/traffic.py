"""The metrics of requests, peers and connections."""

from collections.abc import Iterator

from loopprof.collectors.model.endpoints import EndpointSums
from loopprof.collectors.model.profile import Source
from loopprof.exporter import catalog
from loopprof.exporter.ledger import OTHER, Ledger
from loopprof.reports.analysis.requests import connections_of, peers_of, requests_of
from loopprof.reports.request_model import Peer, Requests, Turns

# Each reads 0 while there is none, so that a leak has a series to rise from.
_USUAL_STATES = ("ESTABLISHED", "CLOSE_WAIT")


class Addresses:
    """Those that have series of their own. Counters and gauges agree on them, for good."""

    def __init__(self) -> None:
        self._admitted: dict[str, set[str]] = {"listener": set(), "peer": set(), "udp": set()}

    def admit(self, side: str, address: str) -> str:
        if address != OTHER and len(self._admitted[side]) < catalog.MAX_ADDRESSES:
            self._admitted[side].add(address)
        return self.label(side, address)

    def label(self, side: str, address: str) -> str:
        return address if address in self._admitted[side] else OTHER


def _listeners(source: Source) -> Iterator[Requests]:
    """Those whose requests can be seen."""
    return (row for row in requests_of([source])[0] or [] if row.count is not None)


def _count_turns(ledger: Ledger, turns: Turns, side: str, address: str) -> None:
    ledger.add(catalog.BYTES, turns.bytes_in, side, address, "in")
    ledger.add(catalog.BYTES, turns.bytes_out, side, address, "out")
    ledger.add(catalog.RETRANSMITS, turns.retransmits, side, address)
    ledger.add(catalog.HOLDS, turns.nagle_holds, side, address, "nagle")
    ledger.add(catalog.HOLDS, turns.window_holds, side, address, "window")
    ledger.add_ns(catalog.HELD, turns.nagle_ns, side, address, "nagle")
    ledger.add_ns(catalog.HELD, turns.window_ns, side, address, "window")


def _count_requests(ledger: Ledger, source: Source, row: Requests, address: str) -> None:
    sums = source.measured.served.get(row.address, EndpointSums())
    ledger.add(catalog.REQUESTS, row.count, address)
    ledger.observe(catalog.REQUEST_DURATION, source.histogram(sums.latency), address)
    ledger.add_ns(catalog.REQUEST_DURATION, sums.latency_ns, address)
    # An idle interval cannot tell whether queueing is measured at this address.
    for phase in catalog.PHASES if row.count else ():
        ledger.add_ns(catalog.REQUEST_PHASES, getattr(row, f"{phase}_ns"), address, phase)
    ledger.add(catalog.REQUESTS_ABANDONED, row.abandoned, address)
    ledger.add(catalog.LISTENER_REFUSALS, row.refusals, address)
    _count_turns(ledger, row, "listener", address)


def _count_peer(ledger: Ledger, source: Source, peer: Peer, address: str) -> None:
    sums = source.measured.peers.get(peer.address, EndpointSums())
    ledger.add(catalog.PEER_CONNECTS, peer.connects, address)
    ledger.add(catalog.PEER_CONNECTED, sums.connected, address)
    ledger.add_ns(catalog.PEER_CONNECT_TIME, sums.connect_ns, address)
    for errno, count in peer.connect_errors.items():
        ledger.add(catalog.PEER_CONNECT_ERRORS, count, address, errno)
    ledger.add(catalog.PEER_EXCHANGES, peer.exchanges, address)
    ledger.observe(catalog.PEER_DURATION, source.histogram(sums.latency), address)
    ledger.add_ns(catalog.PEER_DURATION, sums.latency_ns, address)
    ledger.add(catalog.PEER_ABANDONED, peer.abandoned, address)
    _count_turns(ledger, peer, "peer", address)


def count_traffic(ledger: Ledger, source: Source, addresses: Addresses) -> None:
    for row in _listeners(source):
        _count_requests(ledger, source, row, addresses.admit("listener", row.address))
    for peer in peers_of([source]) or []:
        _count_peer(ledger, source, peer, addresses.admit("peer", peer.address))
    for address, sums in source.measured.datagrams.items():
        label = addresses.admit("udp", address)
        ledger.add(catalog.DATAGRAMS, sums.datagrams, label)
        ledger.add(catalog.DATAGRAM_DROPS, sums.drops, label)


def _set_open(ledger: Ledger, turns: Requests | Peer, addresses: Addresses) -> None:
    side, unanswered, oldest = (
        ("peer", catalog.PEER_UNANSWERED, catalog.PEER_OLDEST)
        if isinstance(turns, Peer)
        else ("listener", catalog.REQUESTS_UNANSWERED, catalog.REQUEST_OLDEST)
    )
    address = addresses.label(side, turns.address)
    ledger.add(catalog.OPEN, turns.open, side, address)
    ledger.add(catalog.CLOSE_WAIT, turns.close_wait, side, address)
    ledger.add(unanswered, turns.unanswered, address)
    if turns.unanswered is not None:
        ledger.raise_to(oldest, (turns.oldest_unanswered_ns or 0) / 1e9, address)


def set_traffic_gauges(ledger: Ledger, recent: Source, addresses: Addresses) -> None:
    for row in _listeners(recent):
        _set_open(ledger, row, addresses)
    for peer in peers_of([recent]) or []:
        _set_open(ledger, peer, addresses)
    for connections in connections_of([recent]) or []:
        for state in {*_USUAL_STATES, *connections.timeline}:
            ledger.add(catalog.TCP_CONNECTIONS, connections.states.get(state, 0), state)
        for fullest in connections.descriptors[:1]:
            ledger.add(catalog.DESCRIPTORS, fullest.open)
            ledger.add(catalog.DESCRIPTOR_LIMIT, fullest.limit)
