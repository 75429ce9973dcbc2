"""Every metric's name, labels and bound. These are public: docs/metrics.md lists them."""

from dataclasses import dataclass
from typing import Literal

# How far back the findings, and the gauges of a greatest value, look. It is Prometheus's default
# scrape interval, so that nothing falls between two scrapes.
RECENT_S = 60


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()
    # Sets of labels past this many share one more, in which every label is `[other]`.
    max_label_sets: int = 1
    # For a histogram, the longest duration in each bucket but the last.
    edges_ns: tuple[int, ...] = ()


def _edges_ns(doublings: int) -> tuple[int, ...]:
    """From 1 µs to 17 s. At any resolution, a bucket of the profile ends 1 ns short of 2**n."""
    return tuple(2**power - 1 for power in range(10, 35, doublings))


# Two for each doubling, from 16 µs to 69 s, since it is latencies that people set targets for.
_LATENCY_EDGES_NS = tuple(halves * 2**power - 1 for power in range(13, 36) for halves in (2, 3))[
    :-1
]

_CALL = ("syscall", "role")
_MAX_CALLS = 256
_MAX_ERRORS = 512
_LOOP = ("thread", "mechanism")
_MAX_LOOPS = 32
_LISTENER = ("address",)
_MAX_LISTENERS = 64
_MAX_KINDS = 32
_MAX_FINDINGS = 64
_MAX_BLOCKINGS = 256
_ADDRESS = ("address",)
_SIDE = ("side", "address")
# Of listeners, of peers and of UDP sockets. The rest of each share `[other]`.
MAX_ADDRESSES = 64
_MAX_ADDRESS_SETS = MAX_ADDRESSES + 1
_MAX_CONNECT_ERRORS = 256

DROP_CAUSES = ("accept_queue_full", "syn_queue_full", "unknown")
# Each of these is a time in the report, less its `_ns`.
PHASES = ("queued", "handling", "sending")
LOOP_STATES = ("waiting", "user", "calls", "blocked", "faults", "stopped", "run_queue", "throttled")

TARGET_UP = Metric(
    "loopprof_target_up", "gauge", "1 while the target runs and is traced, 0 while it is awaited."
)
TARGET_CPU = Metric(
    "loopprof_target_cpu_seconds_total", "counter", "CPU time that the kernel charged the target."
)
TARGET_SWITCHES = Metric(
    "loopprof_target_context_switches_total", "counter", "Times that a thread left its CPU."
)

CALLS = Metric("loopprof_syscalls_total", "counter", "System calls entered.", _CALL, _MAX_CALLS)
CALL_ERRORS = Metric(
    "loopprof_syscall_errors_total",
    "counter",
    "System calls that failed.",
    (*_CALL, "errno"),
    _MAX_ERRORS,
)
CALL_CPU = Metric(
    "loopprof_syscall_cpu_seconds_total",
    "counter",
    "CPU time inside system calls, less the tracer's bias if it is calibrated.",
    _CALL,
    _MAX_CALLS,
)
CALL_BYTES = Metric(
    "loopprof_syscall_transferred_bytes_total",
    "counter",
    "Bytes that system calls sent or received.",
    _CALL,
    _MAX_CALLS,
)
CALL_DURATION = Metric(
    "loopprof_syscall_duration_seconds",
    "histogram",
    "Wall time of system calls, from entry to return.",
    _CALL,
    _MAX_CALLS,
    # Coarser than the others, since a server makes dozens of kinds of call.
    _edges_ns(doublings=2),
)

LOOP_ITERATIONS = Metric(
    "loopprof_loop_iterations_total", "counter", "Waits of event loops.", _LOOP, _MAX_LOOPS
)
LOOP_EVENTS = Metric(
    "loopprof_loop_events_total", "counter", "Events that those waits returned.", _LOOP, _MAX_LOOPS
)
LOOP_BUSY = Metric(
    "loopprof_loop_busy_seconds",
    "histogram",
    "Time from a wait's return to the next wait's entry.",
    _LOOP,
    _MAX_LOOPS,
    _edges_ns(doublings=1),
)
LOOP_WAIT = Metric(
    "loopprof_loop_wait_seconds_total",
    "counter",
    "Time that event loops spent inside their waits.",
    _LOOP,
    _MAX_LOOPS,
)
LOOP_RUN_DELAY = Metric(
    "loopprof_loop_run_delay_seconds_total",
    "counter",
    "Time that event loops were runnable, but waited for a CPU.",
    _LOOP,
    _MAX_LOOPS,
)
LOOP_STALLS = Metric(
    "loopprof_loop_stalls_total",
    "counter",
    "Iterations that were busy for the stall threshold, 100 ms by default, or more.",
    _LOOP,
    _MAX_LOOPS,
)
LOOP_TIME = Metric(
    "loopprof_loop_time_seconds_total",
    "counter",
    "All the time of serving loops' threads, by what they were doing.",
    (*_LOOP, "state"),
    _MAX_LOOPS * len(LOOP_STATES),
)
LOOP_BLOCKED = Metric(
    "loopprof_loop_blocked_seconds_total",
    "counter",
    "Time that serving loops slept outside their waits.",
    (*_LOOP, "syscall", "kind"),
    _MAX_BLOCKINGS,
)
LOOP_UNATTENDED = Metric(
    "loopprof_loop_unattended_seconds_total",
    "counter",
    "Time that a client was ready while no thread of a shared loop was in the wait.",
    _LOOP,
    _MAX_LOOPS,
)
LOOP_UTILIZATION = Metric(
    "loopprof_loop_utilization_max_ratio",
    "gauge",
    f"Busy time over elapsed time in the last {RECENT_S} s, for the busiest such loop.",
    _LOOP,
    _MAX_LOOPS,
)

LISTENER_ACCEPTS = Metric(
    "loopprof_listener_accepts_total", "counter", "Connections accepted.", _LISTENER, _MAX_LISTENERS
)
LISTENER_DROPS = Metric(
    "loopprof_listener_drops_total",
    "counter",
    "Connection attempts that the kernel dropped.",
    (*_LISTENER, "cause"),
    _MAX_LISTENERS * len(DROP_CAUSES),
)
LISTENER_WAIT = Metric(
    "loopprof_listener_accept_wait_seconds",
    "histogram",
    "Time from the end of the handshake to accept's return.",
    _LISTENER,
    _MAX_LISTENERS,
    _edges_ns(doublings=1),
)
LISTENER_QUEUE = Metric(
    "loopprof_listener_queue_max_connections",
    "gauge",
    f"The deepest accept queue seen in the last {RECENT_S} s.",
    _LISTENER,
    _MAX_LISTENERS,
)
LISTENER_BACKLOG = Metric(
    "loopprof_listener_backlog_connections",
    "gauge",
    "The limit of the accept queue.",
    _LISTENER,
    _MAX_LISTENERS,
)

REQUESTS = Metric(
    "loopprof_requests_total",
    "counter",
    "Requests answered: turns on accepted connections.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
REQUEST_DURATION = Metric(
    "loopprof_request_duration_seconds",
    "histogram",
    "Time from a request's arrival in the kernel until its reply has left.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
    _LATENCY_EDGES_NS,
)
REQUEST_PHASES = Metric(
    "loopprof_request_phase_seconds_total",
    "counter",
    "Time that requests spent queued, being handled, or being sent.",
    (*_ADDRESS, "phase"),
    len(PHASES) * _MAX_ADDRESS_SETS,
)
REQUESTS_ABANDONED = Metric(
    "loopprof_requests_abandoned_total",
    "counter",
    "Requests whose connection closed with no answer.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
LISTENER_REFUSALS = Metric(
    "loopprof_listener_refusals_total",
    "counter",
    "Connection attempts that a full Unix listener refused.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
REQUESTS_UNANSWERED = Metric(
    "loopprof_requests_unanswered",
    "gauge",
    "Requests that await their answer.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
REQUEST_OLDEST = Metric(
    "loopprof_request_oldest_unanswered_seconds",
    "gauge",
    "The age of the oldest unanswered request, or 0.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)

PEER_CONNECTS = Metric(
    "loopprof_peer_connects_total",
    "counter",
    "Attempts to connect to a peer.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
PEER_CONNECTED = Metric(
    "loopprof_peer_connected_total",
    "counter",
    "Attempts to connect that succeeded.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
PEER_CONNECT_TIME = Metric(
    "loopprof_peer_connect_seconds_total",
    "counter",
    "Time that the successful attempts took.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
PEER_CONNECT_ERRORS = Metric(
    "loopprof_peer_connect_errors_total",
    "counter",
    "Attempts to connect that failed.",
    (*_ADDRESS, "errno"),
    _MAX_CONNECT_ERRORS,
)
PEER_EXCHANGES = Metric(
    "loopprof_peer_exchanges_total",
    "counter",
    "Exchanges: turns on connections that the target opened.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
PEER_DURATION = Metric(
    "loopprof_peer_exchange_duration_seconds",
    "histogram",
    "Time from a send to a peer until its answer has come.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
    _LATENCY_EDGES_NS,
)
PEER_ABANDONED = Metric(
    "loopprof_peer_exchanges_abandoned_total",
    "counter",
    "Exchanges whose connection closed with no answer.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
PEER_UNANSWERED = Metric(
    "loopprof_peer_exchanges_unanswered",
    "gauge",
    "Exchanges that await their answer.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
PEER_OLDEST = Metric(
    "loopprof_peer_oldest_unanswered_seconds",
    "gauge",
    "The age of the oldest unanswered exchange, or 0.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)

BYTES = Metric(
    "loopprof_connection_bytes_total",
    "counter",
    "Bytes that the target received or sent.",
    (*_SIDE, "direction"),
    4 * _MAX_ADDRESS_SETS,
)
RETRANSMITS = Metric(
    "loopprof_connection_retransmits_total",
    "counter",
    "TCP retransmissions.",
    _SIDE,
    2 * _MAX_ADDRESS_SETS,
)
HOLDS = Metric(
    "loopprof_connection_holds_total",
    "counter",
    "Sends held back by Nagle's algorithm or by a full window.",
    (*_SIDE, "cause"),
    4 * _MAX_ADDRESS_SETS,
)
HELD = Metric(
    "loopprof_connection_held_seconds_total",
    "counter",
    "Time that those sends were held back.",
    (*_SIDE, "cause"),
    4 * _MAX_ADDRESS_SETS,
)
OPEN = Metric(
    "loopprof_connections_open",
    "gauge",
    "Connections that the target has open.",
    _SIDE,
    2 * _MAX_ADDRESS_SETS,
)
CLOSE_WAIT = Metric(
    "loopprof_connections_close_wait",
    "gauge",
    "Open connections that the other side has closed.",
    _SIDE,
    2 * _MAX_ADDRESS_SETS,
)
TCP_CONNECTIONS = Metric(
    "loopprof_tcp_connections",
    "gauge",
    "The target's TCP connections in each state.",
    ("state",),
    _MAX_KINDS,
)
DESCRIPTORS = Metric(
    "loopprof_descriptors_open_max",
    "gauge",
    f"The most descriptors open in the last {RECENT_S} s, in the process nearest its limit.",
)
DESCRIPTOR_LIMIT = Metric(
    "loopprof_descriptors_limit", "gauge", "That process's limit on descriptors."
)
DATAGRAMS = Metric(
    "loopprof_datagrams_received_total",
    "counter",
    "Datagrams that a UDP socket received.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)
DATAGRAM_DROPS = Metric(
    "loopprof_datagram_drops_total",
    "counter",
    "Datagrams that a UDP socket had no room for.",
    _ADDRESS,
    _MAX_ADDRESS_SETS,
)

FINDINGS = Metric(
    "loopprof_findings",
    "gauge",
    f"Findings that a report of the last {RECENT_S} s would have, consequences included.",
    ("finding", "severity"),
    _MAX_FINDINGS,
)

RECORDINGS = Metric(
    "loopprof_recordings_total", "counter", "Times that the exporter began to trace a target."
)
RECORDED = Metric(
    "loopprof_recorded_seconds_total", "counter", "Time that the counters account for."
)
OBSERVED = Metric(
    "loopprof_observed_seconds_total",
    "counter",
    "The part of the recorded time in which calls were seen. It is less under a budget.",
)
LOSSES = Metric(
    "loopprof_losses_total", "counter", "What the tracer could not record.", ("cause",), _MAX_KINDS
)

BUILD_INFO = Metric("loopprof_build_info", "gauge", "The version of loopprof.", ("version",))
TRACER_INFO = Metric("loopprof_tracer_info", "gauge", "The tracer in use.", ("tracer",))
TRACER_CALIBRATED = Metric(
    "loopprof_tracer_calibrated", "gauge", "1 if a calibration of this host applies, else 0."
)
TRACER_BUDGET = Metric(
    "loopprof_tracer_budget_ratio", "gauge", "The share of the target's CPU that tracing may cost."
)
TRACER_OVERHEAD = Metric(
    "loopprof_tracer_overhead_seconds_total",
    "counter",
    "CPU time that tracing cost the target, by the calibration.",
)
PROBE_CPU = Metric(
    "loopprof_probe_cpu_seconds_total", "counter", "CPU time of the tracer's own processes."
)
PROBE_MEMORY = Metric(
    "loopprof_probe_resident_memory_bytes",
    "gauge",
    "Resident memory of the tracer's own processes.",
)
