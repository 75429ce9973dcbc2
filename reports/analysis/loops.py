"""Gathers threads into event loops, and works out each loop's figures."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from loopprof.collectors.model.listeners import ListenerSums
from loopprof.collectors.model.loops import LoopSums
from loopprof.collectors.model.profile import Source
from loopprof.collectors.model.stalls import StallRecord
from loopprof.collectors.model.sums import sum_of
from loopprof.collectors.model.threads import Thread
from loopprof.collectors.words import ratio
from loopprof.reports.loop_model import Loop

HANDED_AROUND = "several threads take turns to wait, so no one thread's time is the loop's"
PARKED = "a helper thread sleeps outside its wait, as one in a pool does when it has no work"


@dataclass
class LoopThreads:
    """A wait object and the threads that drive it."""

    source: Source
    pid: int
    parts: list[tuple[Thread, LoopSums]]
    # Its long iterations, worst first.
    stalls: list[StallRecord] = field(default_factory=list)
    # No other loop of its process waits in the same way.
    is_alone: bool = True

    def __post_init__(self) -> None:
        self.threads = [thread for thread, _ in self.parts]
        self.tids = sorted(thread.tid or 0 for thread in self.threads)
        self.name = min(self.threads, key=lambda thread: thread.tid or 0).name
        self.mechanism = self.parts[0][1].mechanism
        # The inode of the socket that it accepts on.
        self.listener = max(totals.listener or 0 for _, totals in self.parts) or None
        self.counts = sum_of(totals.counts for _, totals in self.parts)
        self.cpu_ns = sum(thread.cpu_ns for thread in self.threads)
        self.handed_around = len(self.parts) > 1

    @property
    def label(self) -> str:
        thread = "" if self.handed_around or self.tids == [self.pid] else f", tid {self.tids[0]}"
        return f"{self.name} (pid {self.pid}{thread})"

    @property
    def is_ring(self) -> bool:
        """Its events, accepts and I/O then pass through io_uring, with no call to count."""
        return self.mechanism == "io_uring"

    @property
    def elapsed_ns(self) -> int:
        """How long the loop was watched."""
        return min(self.counts.busy_ns + self.counts.wait_ns, self.source.covered_ns)

    @property
    def can_stall(self) -> bool:
        """Whether events go unseen while its thread is away from its wait.

        Pool threads and clients also poll now and then, and sleep elsewhere when they have no work.
        """
        if self.handed_around:
            return False
        if self.mechanism == "epoll" or self.tids == [self.pid]:
            return True
        return self.is_alone and (self.listener is not None or self.is_ring)

    @property
    def why_untimed(self) -> str | None:
        """Why the time away from its wait is not busy time, if it is not."""
        if self.handed_around:
            return HANDED_AROUND
        asleep_ns = self.counts.busy_ns - self.cpu_ns - self.counts.run_delay_ns
        is_parked = not self.can_stall and asleep_ns > self.counts.busy_ns / 2
        return PARKED if is_parked else None

    @property
    def utilization(self) -> float | None:
        busy_ns = self.counts.busy_ns
        return None if self.why_untimed else ratio(busy_ns, busy_ns + self.counts.wait_ns)

    @property
    def control_calls(self) -> int:
        return self.counts.adds + self.counts.modifies + self.counts.deletes

    def cpu_ns_in(self, role: str) -> int:
        return sum(
            call.cpu_ns
            for thread in self.threads
            for name, call in thread.calls.items()
            if self.source.header.roles.get(name) == role
        )


def accepts_are_seen(listener: ListenerSums, loops: list[LoopThreads]) -> bool:
    has_ring = any(loop.is_ring and loop.pid in listener.pids for loop in loops)
    return bool(listener.accepted) or not has_ring


def loops_in(source: Source) -> list[LoopThreads]:
    """Busiest first."""
    members: defaultdict[tuple[int, str, int], list[tuple[Thread, LoopSums]]] = defaultdict(list)
    for index, thread in enumerate(source.threads.values()):
        if thread.loop and thread.pid is not None:
            # poll, select and signals have no wait object but the thread.
            wait_object = -1 - index if thread.loop.fd is None else thread.loop.fd
            members[thread.pid, thread.loop.mechanism, wait_object].append((thread, thread.loop))
    alike = Counter((pid, mechanism) for pid, mechanism, _ in members)
    loops = [
        LoopThreads(source, pid, parts, is_alone=alike[pid, mechanism] == 1)
        for (pid, mechanism, _), parts in members.items()
    ]
    loop_of = {(loop.pid, tid): loop for loop in loops for tid in loop.tids}
    for stall in source.stalls.worst_first():
        if loop := loop_of.get((stall.pid, stall.tid)):
            loop.stalls.append(stall)
    return sorted(loops, key=lambda loop: -loop.cpu_ns)


def _add_busy_times(figures: Loop, loop: LoopThreads) -> None:
    ((_, totals),) = loop.parts
    histogram = loop.source.histogram(totals.busy)
    figures.busy_p50_ns = histogram.percentile_ns(50, totals.busy_max_ns)
    figures.busy_p99_ns = histogram.percentile_ns(99, totals.busy_max_ns)
    # The longest may be one that has yet to end.
    stalled_ns = max((stall.duration_ns for stall in loop.stalls), default=0)
    figures.busy_max_ns = max(totals.busy_max_ns, stalled_ns) or None


def _by_medium(socket: int, file: int, other: int) -> dict[str, int]:
    return {"socket": socket, "file": file, "other": other}


def _figures_of(loop: LoopThreads) -> Loop:
    counts = loop.counts
    figures = Loop(
        pid=loop.pid,
        tids=loop.tids,
        name=loop.name,
        mechanism=loop.mechanism,
        iterations=counts.iterations,
        utilization=loop.utilization,
        run_delay_ns=counts.run_delay_ns,
    )
    figures.reason = loop.why_untimed
    if not figures.reason:
        _add_busy_times(figures, loop)
    if loop.is_ring:
        return figures

    figures.events = counts.events
    figures.events_per_wake = ratio(counts.events, counts.iterations)
    figures.empty_wakes = counts.empty_wakes
    figures.timed_out_wakes = counts.timed_out_wakes
    if loop.mechanism in ("select", "poll"):
        figures.scanned_per_event = ratio(counts.scanned, counts.events)
    figures.control_calls = {
        "add": counts.adds,
        "modify": counts.modifies,
        "delete": counts.deletes,
    }
    figures.control_calls_per_event = ratio(loop.control_calls, counts.events)
    figures.eagain_calls = counts.eagain
    figures.accept_phases = counts.accept_phases
    figures.accept_phases_per_s = ratio(counts.accept_phases * 1e9, loop.elapsed_ns)
    figures.connections_per_phase = ratio(counts.accepted, counts.accept_phases)
    figures.reads = _by_medium(counts.socket_reads, counts.file_reads, counts.other_reads)
    figures.writes = _by_medium(counts.socket_writes, counts.file_writes, counts.other_writes)
    figures.file_io_ns = counts.file_ns
    return figures


def _mechanism_of(call: str) -> str | None:
    words = {"epoll": "epoll", "kevent": "kqueue", "select": "select", "poll": "poll"}
    return next((mechanism for word, mechanism in words.items() if word in call), None)


def _loop_from_calls(source: Source, pid: int, mechanism: str, threads: list[Thread]) -> Loop:
    waits = [
        call
        for thread in threads
        for name, call in thread.calls.items()
        if source.header.roles.get(name) == "wait" and _mechanism_of(name) == mechanism
    ]
    loop = Loop(
        pid=pid,
        tids=sorted(thread.tid or 0 for thread in threads),
        name=threads[0].name,
        mechanism=mechanism,
        iterations=sum(call.calls for call in waits),
        utilization=None,
    )
    if len(threads) > 1:
        loop.reason = "this tracer cannot tell whether these threads share a wait object"
    elif not source.ran_throughout(threads[0]) or not source.covered_ns:
        loop.reason = "this tracer cannot tell when the loop began or ended"
    else:
        loop.utilization = max(1 - sum(call.wall_ns for call in waits) / source.covered_ns, 0)
    return loop


def _loops_from_calls(source: Source) -> list[Loop]:
    """For a tracer that counts only calls: a thread's loop is the wait that it makes most."""
    members: defaultdict[tuple[int, str], list[Thread]] = defaultdict(list)
    for thread in source.threads.values():
        waits = [
            (call.calls, mechanism)
            for name, call in thread.calls.items()
            if source.header.roles.get(name) == "wait"
            and call.calls
            and (mechanism := _mechanism_of(name))
        ]
        if waits and thread.pid is not None:
            members[thread.pid, max(waits)[1]].append(thread)
    return [_loop_from_calls(source, *key, threads) for key, threads in members.items()]


def loop_figures(source: Source, loops: list[LoopThreads]) -> list[Loop]:
    if "loops" in source.header.measures:
        return list(map(_figures_of, loops))
    return _loops_from_calls(source)
