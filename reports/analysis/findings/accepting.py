"""Rules about how connections are taken in."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from loopprof.collectors.words import count, duration, percent, plural
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.analysis.loops import LoopThreads
from loopprof.reports.loop_model import Finding

LEAST_FD_FAILURES = 5
LEAST_CONNECTIONS = 20
HERD_MISSES_PER_CONNECTION = 0.5
IMBALANCE_CONNECTION_SHARE = 0.8
IMBALANCE_UTILIZATION = 0.5
IMBALANCE_FACTOR = 3


def fd_limit(scene: Scene) -> Iterator[Finding]:
    failures: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
    names = {}
    for thread in scene.source.threads.values():
        for name, call in thread.calls.items():
            if scene.source.header.roles.get(name) == "accept":
                for error in "EMFILE", "ENFILE":
                    failures[thread.pid][error] += call.errors.get(error, 0)
                names[thread.pid] = thread.name
    for pid, errors in failures.items():
        if errors.total() < LEAST_FD_FAILURES:
            continue
        error = errors.most_common(1)[0][0]
        limit = "RLIMIT_NOFILE (ulimit -n, LimitNOFILE=)" if error == "EMFILE" else "fs.file-max"
        yield Finding(
            id="fd-limit",
            severity="critical",
            pid=pid,
            summary=f"{names[pid]} (pid {pid}) is out of file descriptors: accept failed with "
            f"{error} {count(errors.total())} times. New clients are not served.",
            evidence={"failures": errors.total(), "error": error},
            advice=f"Raise {limit} or find the leak, and pause accepting while at the limit.",
        )


def listen_overflow(scene: Scene) -> Iterator[Finding]:
    for listener in scene.listeners.values():
        # A listener also drops stray packets, and those show no full queue.
        drops = listener.drops
        if listener.queue_max <= listener.backlog:
            drops -= listener.drops_by_cause.get("unknown", 0)
        if not drops:
            continue
        waited = listener.accept_wait_p99_ns
        yield Finding(
            id="listen-overflow",
            severity="warning",
            pid=min(listener.pids, default=None),
            summary=f"The queue of {listener.address}, with a backlog of "
            f"{count(listener.backlog)}, was full and dropped {plural(drops, 'connection attempt')}"
            ". Each costs its client a second or more."
            + (f" Those accepted waited up to {duration(waited)} (p99)." if waited else ""),
            evidence={"address": listener.address, "drops": drops, "backlog": listener.backlog},
            advice="Accept more often or more at a time, and raise the backlog and "
            "net.core.somaxconn.",
        )


def thundering_herd(scene: Scene) -> Iterator[Finding]:
    by_listener: defaultdict[int, list[LoopThreads]] = defaultdict(list)
    for loop in scene.loops:
        if loop.listener:
            by_listener[loop.listener].append(loop)
    for workers in by_listener.values():
        counts = sum((loop.counts for loop in workers), Counter[str]())
        misses, accepted = counts["accept_misses"], counts["accepted"]
        if len(workers) < 2 or accepted < LEAST_CONNECTIONS:
            continue
        if misses < HERD_MISSES_PER_CONNECTION * accepted:
            continue
        waits_ns = sum(loop.cpu_ns_in("wait") for loop in workers)
        wasted_ns = waits_ns * misses // max(counts["iterations"], misses)
        yield Finding(
            id="thundering-herd",
            severity="warning",
            pid=min(loop.pid for loop in workers),
            summary=f"{len(workers)} workers of {workers[0].name} wake for the same connection: "
            f"{count(misses)} wakes found nothing to accept, for {count(accepted)} connections. "
            f"Those wakes cost about {duration(wasted_ns)} of CPU.",
            evidence={"workers": len(workers), "empty_accepts": misses, "accepted": accepted},
            advice="Register the listener with EPOLLEXCLUSIVE, or give each worker its own with "
            "SO_REUSEPORT.",
        )


def _fellow_workers(scene: Scene, worker: LoopThreads) -> list[LoopThreads]:
    """The other loops that take, or could take, connections for the same address."""
    own = scene.listeners.get(worker.listener or 0)
    if not own:
        return []
    same = {inode: each for inode, each in scene.listeners.items() if each.address == own.address}
    other_pids = {pid for listener in same.values() for pid in listener.pids} - {worker.pid}
    return [
        loop
        for loop in scene.loops
        if loop is not worker
        and (loop.mechanism, loop.handed_around) == (worker.mechanism, False)
        and (loop.listener in same or (loop.pid in other_pids and loop.tids == [loop.pid]))
    ]


def worker_imbalance(scene: Scene) -> Iterator[Finding]:
    for worker in scene.loops:
        utilization, taken = worker.utilization or 0, worker.counts["accepted"]
        if utilization < IMBALANCE_UTILIZATION or taken < LEAST_CONNECTIONS:
            continue
        if not (others := _fellow_workers(scene, worker)):
            continue
        share = taken / (taken + sum(loop.counts["accepted"] for loop in others))
        usual = sum(loop.utilization or 0 for loop in others) / len(others)
        if share >= IMBALANCE_CONNECTION_SHARE and utilization >= IMBALANCE_FACTOR * usual:
            yield Finding(
                id="worker-imbalance",
                severity="warning",
                pid=worker.pid,
                summary=f"{worker.label}, one of {len(others) + 1} workers, took {percent(share)}% "
                f"of the connections and is {percent(utilization)}% busy. The others average "
                f"{percent(usual)}%, so its clients queue while they idle.",
                evidence={
                    "connection_share": share,
                    "utilization": utilization,
                    "others_utilization": usual,
                },
                advice="Give each worker its own listener with SO_REUSEPORT, or accept fewer "
                "connections at a time.",
            )
