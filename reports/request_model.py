"""The parts of a report that are about clients and peers. docs/requests.md explains each key."""

from msgspec import Struct

from loopprof.reports.loop_model import Located


class Turns(Struct, kw_only=True):
    """What requests and exchanges have in common."""

    latency_mean_ns: int | None = None
    latency_p50_ns: int | None = None
    latency_p99_ns: int | None = None
    latency_max_ns: int | None = None
    bytes_in: int | None = None
    bytes_out: int | None = None
    abandoned: int | None = None
    retransmits: int | None = None
    nagle_holds: int | None = None
    nagle_ns: int | None = None
    window_holds: int | None = None
    window_ns: int | None = None
    # These four are as things stood at the end.
    unanswered: int | None = None
    oldest_unanswered_ns: int | None = None
    open: int | None = None
    close_wait: int | None = None


class Requests(Turns, kw_only=True):
    """Of one listener's address, in all the recordings."""

    address: str
    count: int | None = None
    per_s: float | None = None
    # These three are sums, and add up to the count times the mean latency.
    queued_ns: int | None = None
    handling_ns: int | None = None
    sending_ns: int | None = None
    accepted: int | None = None
    refusals: int | None = None
    # Why figures are missing or partial.
    reason: str | None = None


class Peer(Turns, kw_only=True):
    address: str
    connects: int
    connect_errors: dict[str, int]
    connect_mean_ns: int | None
    exchanges: int
    first_byte_mean_ns: int | None


class Descriptors(Struct, kw_only=True):
    pid: int
    name: str
    # The most that it was seen with.
    open: int
    # None if there is no limit.
    limit: int | None


class Datagrams(Struct, kw_only=True):
    address: str
    received: int
    drops: int


class Connections(Located, kw_only=True):
    """Of one recording."""

    # TCP connections by state: at the end, and the most in each step of time.
    states: dict[str, int]
    timeline: dict[str, list[int]]
    # The processes that were nearest their limit.
    descriptors: list[Descriptors]
    datagrams: list[Datagrams]
